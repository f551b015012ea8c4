// Package enginetest holds what the tests of streams and devices share.
package enginetest

import (
	"context"
	"errors"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/internal/observe/snapshot"
	"github.com/troupe-engine/troupe/internal/wiring/seal"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/scheduler"
	"github.com/troupe-engine/troupe/tensor"
)

// How the matrix that M returns prints, and its square.
const (
	PrintedM  = "float32[2 2] [[1 2] [3 4]]"
	PrintedMM = "float32[2 2] [[7 10] [15 22]]"
)

// A Fixture is an engine with four CPUs, which closes with its test.
type Fixture struct {
	testing.TB
	Engine *troupe.Engine
	P      string            // a parallel device over CPU:0 and CPU:1
	S, SP  *scheduler.Stream // one stream: with no placement, and on P

	mode []scheduler.Option
}

// New returns a fixture whose streams are asynchronous.
func New(t testing.TB, opts ...troupe.Option) *Fixture { return newFixture(t, nil, opts) }

// BothModes runs test with asynchronous streams, and again with synchronous ones.
func BothModes(t *testing.T, test func(f *Fixture)) {
	t.Run("asynchronous", func(t *testing.T) { test(New(t)) })
	t.Run("synchronous", func(t *testing.T) { test(newFixture(t, []scheduler.Option{scheduler.Synchronous()}, nil)) })
}

func newFixture(t testing.TB, mode []scheduler.Option, opts []troupe.Option) *Fixture {
	t.Helper()
	f := &Fixture{TB: t, mode: mode}
	var err error
	f.Engine, err = troupe.New(append([]troupe.Option{troupe.WithCPUs(4)}, opts...)...)
	f.OK(err)
	t.Cleanup(func() { _ = f.Engine.Close() }) // a test that cares closes it earlier
	f.P = f.Parallel("CPU:0", "CPU:1")
	f.S = f.Stream(t.Context())
	f.SP = f.S.On(f.P)
	return f
}

// Stream returns a new stream in the fixture's mode.
func (f *Fixture) Stream(ctx context.Context) *scheduler.Stream {
	return f.Engine.Stream(ctx, f.mode...)
}

// Parallel makes a parallel device.
func (f *Fixture) Parallel(members ...string) string {
	f.Helper()
	name, err := f.Engine.Parallel(members...)
	f.OK(err)
	return name
}

// Traffic counts the messages handed to a device's actor, and to its groups'.
func (f *Fixture) Traffic(device string) (own, groups uint64) {
	f.Helper()
	inside, err := troupe.Internal(seal.Key{}).Of(f.Engine)
	f.OK(err)
	d, err := inside.Devices().Find(device)
	f.OK(err)
	return d.Traffic()
}

// OpenRounds lists the rounds in which some rank waits.
func (f *Fixture) OpenRounds() (open []snapshot.Round) {
	f.Helper()
	inside, err := troupe.Internal(seal.Key{}).Of(f.Engine)
	f.OK(err)
	for _, g := range inside.Snapshot(f.Context()).Groups {
		open = append(open, g.Rounds...)
	}
	return open
}

// OK ends the test if there is an error.
func (f *Fixture) OK(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

// Is checks the kind of an error, and that its text has all of parts.
func (f *Fixture) Is(err, kind error, parts ...string) {
	f.Helper()
	if !errors.Is(err, kind) {
		f.Fatalf("got the error %v, want one of kind %q", err, kind)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			f.Errorf("the error %q does not say %q", err, part)
		}
	}
}

// Fails is [Fixture.Is] for the error of a handle, which it returns.
func (f *Fixture) Fails(h ops.Handle, kind error, parts ...string) error {
	f.Helper()
	err := h.Wait(f.Context())
	f.Is(err, kind, parts...)
	return err
}

// Reads checks how the value of h prints.
func (f *Fixture) Reads(h ops.Handle, want string) {
	f.Helper()
	got, err := h.Value(f.Context())
	if err != nil || got.String() != want {
		f.Errorf("got %v and the error %v, want %s", got, err, want)
	}
}

// Holds checks the components of a float32 or int32 tensor, written without
// devices, types or shapes, as in "{{3, [4 5]}, 9}".
func (f *Fixture) Holds(h ops.Handle, want string) {
	f.Helper()
	if err := h.Wait(f.Context()); err != nil {
		f.Errorf("got the error %v, want %s", err, want)
	} else if got := labels.ReplaceAllString(h.String(), ""); got != want {
		f.Errorf("got %v, want %s", h, want)
	}
}

var labels = regexp.MustCompile(`[A-Z]+:\d+: |(float32|int32)(\[[\d ]*\])? `)

// On checks which device holds h, given a short or a full name.
func (f *Fixture) On(h ops.Handle, device string) {
	f.Helper()
	if got := h.Device(); got != device && got != "/job:localhost/replica:0/task:0/device:"+device {
		f.Errorf("the tensor is on %q, want %q", got, device)
	}
}

// Num returns a float32 scalar.
func Num(d ops.Dispatcher, v float32) ops.Handle { return ops.Scalar(d, v) }

// Vec returns a float32 vector.
func Vec(d ops.Dispatcher, values ...float32) ops.Handle {
	t := tensor.Vector(values)
	return ops.Const(d, t)
}

// M returns the matrix [[1 2] [3 4]].
func M(d ops.Dispatcher) ops.Handle {
	t, _ := tensor.New([]float32{1, 2, 3, 4}, 2, 2)
	return ops.Const(d, t)
}

// Nums packs float32 scalars.
func Nums(d ops.Dispatcher, values ...float32) ops.Handle {
	components := make([]ops.Handle, len(values))
	for i, v := range values {
		components[i] = Num(d, v)
	}
	return ops.Pack(d, components...)
}

// Through returns x by way of a user's op named Hook, whose kernel calls hook.
func Through(d ops.Dispatcher, x ops.Handle, hook func(k *ops.KernelContext) error) ops.Handle {
	op, err := ops.NewOp(ops.Def{
		Name:   "Hook",
		Inputs: 1,
		Shape: func(c *ops.ShapeContext) error {
			c.SetOutput(0, c.Input(0))
			return nil
		},
		Kernel: func(k *ops.KernelContext) error {
			k.SetOutput(0, k.Input(0))
			return hook(k)
		},
	})
	if err != nil {
		panic(err)
	}
	return ops.Apply(d, op, ops.Attrs{}, x)[0]
}

// Hold returns when a kernel on device has begun, from a stream of its own. The
// kernel ends when release is called, or with the test.
func (f *Fixture) Hold(device string) (release func()) {
	entered, gate := make(chan struct{}), make(chan struct{})
	s := f.Engine.Stream(f.Context()).On(device)
	Through(s, Num(s, 0), func(k *ops.KernelContext) error {
		close(entered)
		return Await(k, gate)
	})
	<-entered
	return sync.OnceFunc(func() { close(gate) })
}

// Await blocks a kernel until gate is closed or the op is cancelled.
func Await(k *ops.KernelContext, gate <-chan struct{}) error {
	select {
	case <-gate:
		return nil
	case <-k.Context().Done():
		return k.Context().Err()
	}
}
