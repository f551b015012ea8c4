package devices_test

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"testing"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/devices"
	"github.com/troupe-engine/troupe/internal/testkit/enginetest"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

// A spy is a custom device that notes its calls, and by default lacks every op.
type spy struct {
	calls   []string
	closes  int
	execute func(*devices.Call) ([]devices.Buffer, error)
	copyOut func() (*tensor.Tensor, error)
	close   func() error
}

type wrapped struct{ *tensor.Tensor }

func (s *spy) CopyIn(_ context.Context, t *tensor.Tensor) (devices.Buffer, error) {
	s.calls = append(s.calls, "in")
	return wrapped{t}, nil
}

func (s *spy) CopyOut(_ context.Context, b devices.Buffer) (*tensor.Tensor, error) {
	if s.calls = append(s.calls, "out"); s.copyOut != nil {
		return s.copyOut()
	}
	return b.(wrapped).Tensor, nil
}

func (s *spy) Execute(_ context.Context, call *devices.Call) ([]devices.Buffer, error) {
	if s.calls = append(s.calls, call.Op.Name()); s.execute != nil {
		return s.execute(call)
	}
	return nil, errors.ErrUnsupported
}

func (s *spy) Close() error {
	if s.closes++; s.close != nil {
		return s.close()
	}
	return nil
}

// saw checks and forgets the calls up to the end of h.
func (s *spy) saw(f *fixture, h ops.Handle, want ...string) {
	f.Helper()
	_ = h.Wait(f.Context())
	if !slices.Equal(s.calls, want) {
		f.Errorf("the device saw %q, want %q", s.calls, want)
	}
	s.calls = nil
}

func addSpy(f *fixture, name string) *spy {
	s := new(spy)
	f.OK(f.Engine.AddDevice(name, s))
	return s
}

func TestAnOpThatADeviceLacksRunsOnTheCPU(t *testing.T) {
	enginetest.BothModes(t, func(f *fixture) {
		device := addSpy(f, "SPY:0")
		x := ops.Copy(f.S, m(f.S), "SPY:0")
		device.saw(f, x, "in")
		product := ops.MatMul(f.S, m(f.S), x)
		device.saw(f, product, "in", "MatMul", "out", "in")
		f.On(product, "SPY:0")
		hasShape(f, product, "float32[2 2]")
		device.saw(f, ops.Copy(f.S, product, "SPY:0"))
		f.Reads(product, enginetest.PrintedMM)
	})
}

func TestAnOpFollowsItsInputsToOneCustomDevice(t *testing.T) {
	enginetest.BothModes(t, func(f *fixture) {
		strict := addSpy(f, "SPY:0")
		addSpy(f, "SPY:1")
		a, b := ready(f, ops.Copy(f.S, m(f.S), "SPY:0")), ops.Copy(f.S, m(f.S), "SPY:1")
		f.Fails(ops.MatMul(f.S, a, b), invalid, "SPY:0", "SPY:1")
		strict.execute = func(call *devices.Call) ([]devices.Buffer, error) {
			if !call.Placed {
				return nil, errBroken
			}
			return nil, errors.ErrUnsupported
		}
		f.Fails(ops.MatMul(f.S, a, a), errBroken, "MatMul on SPY:0")
		f.Reads(ops.MatMul(f.S.On("SPY:0"), a, b), enginetest.PrintedMM)
	})
}

func TestAPlacementWinsOverTheInputs(t *testing.T) {
	enginetest.BothModes(t, func(f *fixture) {
		device, cpu := addSpy(f, "SPY:0"), f.S.On("CPU:0")
		x := ops.Copy(f.S, m(f.S), "SPY:0")
		product := ops.MatMul(cpu, x, m(cpu))
		device.saw(f, product, "in", "out")
		f.On(product, "CPU:0")
		f.Reads(product, enginetest.PrintedMM)

		device.copyOut = func() (*tensor.Tensor, error) { return nil, errBroken }
		f.Fails(ops.Neg(cpu, x), errBroken, "SPY:0")
		_, err := x.Value(f.Context())
		if f.Is(err, errBroken); x.String() != "<float32[2 2] on SPY:0>" {
			f.Errorf("it prints as %v", x)
		}
	})
}

func TestACustomDeviceCanBeAReplica(t *testing.T) {
	enginetest.BothModes(t, func(f *fixture) {
		addSpy(f, "SPY:0")
		s := f.S.On(f.Parallel("SPY:0", "CPU:1"))
		x := ops.Split(s, vec(s, 1, 2, 3, 4), 0)
		f.Holds(ops.AllReduce(s, x, collectives.Sum), "{[4 6], [4 6]}")
		f.Reads(ops.AllGather(s, x), "float32[4] [1 2 3 4]")
		v := ops.NewShardedVariable(s, tensor.Float32, tensor.Shape{4}, 0)
		v.Assign(s, x)
		f.Holds(ops.Join(s, v.AssignAdd(s, x), 0), "[2 4 6 8]")
		components := ops.Unpack(s, v.Read(s), 2)
		f.On(components[0], "SPY:0")
		f.Holds(ops.Pack(s, components[1], components[0]), "{[6 8], [2 4]}")
		f.Reads(ops.Copy(s, v.Destroy(s), "CPU:0"), "bool true")
	})
}

func TestAFaultyDeviceFailsOnlyTheOp(t *testing.T) {
	f := enginetest.New(t)
	device, s := addSpy(f, "SPY:0"), f.S.On("SPY:0")
	for text, buffers := range map[string][]devices.Buffer{
		"0 buffers":          nil,
		"nil in place of":    {(*wrapped)(nil)},
		"int32[] in place":   {tensor.Scalar(int32(1))},
		"float32[] in place": {tensor.Scalar(float32(1))},
	} {
		device.execute = func(*devices.Call) ([]devices.Buffer, error) { return buffers, nil }
		f.Fails(ops.Neg(s, m(s)), invalid, "Neg on SPY:0", text)
	}
	for _, crash := range []func(){func() { panic("boom") }, runtime.Goexit} {
		device.execute = func(*devices.Call) ([]devices.Buffer, error) { crash(); return nil, nil }
		f.Fails(ops.Neg(s, m(s)), troupe.ErrInternal, "Neg", "SPY:0")
	}
	for _, inputs := range [][]*tensor.Tensor{nil, {nil}} {
		device.execute = func(call *devices.Call) ([]devices.Buffer, error) {
			_, err := call.RunOnCPU(t.Context(), inputs)
			return nil, err
		}
		f.Fails(ops.Neg(s, m(s)), invalid, "input")
	}
	device.execute = nil
	device.copyOut = func() (*tensor.Tensor, error) { return nil, nil }
	f.Fails(ops.Copy(s, ops.Neg(s, m(s)), "CPU:0"), invalid, "CopyOut returned nil")
	device.copyOut = nil
	f.Holds(ops.Neg(s, num(s, 1)), "-1")
}

func TestADeviceNeedsAWholeNameThatIsFree(t *testing.T) {
	f := enginetest.New(t)
	added, refused := addSpy(f, "/job:localhost/replica:0/task:0/device:SPY:0"), new(spy)
	for _, name := range []string{"/device:CUSTOM:0", "", "SPY", "SPY:01", "SPY:-1", "SPY:1\n", "/job:w/replica:0/task:0/device:SPY:1"} {
		f.Is(f.Engine.AddDevice(name, refused), invalid)
	}
	for _, name := range []string{"SPY:0", "CPU:0", "CPU:9", "PARALLEL:1"} {
		f.Is(f.Engine.AddDevice(name, refused), troupe.ErrAlreadyExists)
	}
	f.Is(f.Engine.AddDevice("SPY:1", added), troupe.ErrAlreadyExists, "SPY:0")
	f.Is(f.Engine.AddDevice("SPY:1", nil), invalid)
	f.Is(f.Engine.AddDevice("SPY:1", (*spy)(nil)), invalid)

	crashing, failing := addSpy(f, "SPY:1"), addSpy(f, "SPY:2")
	crashing.close = func() error { panic("boom") }
	failing.close = func() error { return errBroken }
	for range 2 {
		f.Is(f.Engine.Close(), errBroken, "SPY:1", "boom", "SPY:2")
	}
	if got := []int{added.closes, crashing.closes, failing.closes, refused.closes}; !slices.Equal(got, []int{1, 1, 1, 0}) {
		t.Errorf("the devices were closed %v times", got)
	}
}

type backend struct {
	name string
	open func() ([]devices.Custom, error)
}

func (b *backend) Type() string                    { return b.name }
func (b *backend) Open() ([]devices.Custom, error) { return b.open() }

func backendOf(name string, all ...devices.Custom) *backend {
	return &backend{name, func() ([]devices.Custom, error) { return all, nil }}
}

func TestABackendIsFoundByTypeAndKeepsItsOwnBuffers(t *testing.T) {
	enginetest.BothModes(t, func(f *fixture) {
		_, err := f.Engine.Backend("NPU")
		f.Is(err, troupe.ErrNotFound, "NPU")
		npu := backendOf("NPU", new(spy), new(spy))
		f.OK(f.Engine.AddBackend(npu))
		f.OK(f.Engine.AddBackend(backendOf("DSP", new(spy))))
		if found, err := f.Engine.Backend("NPU"); found != npu {
			f.Errorf("found %v, with the error %v", found, err)
		}
		product := ops.MatMul(f.S.On("NPU:1"), m(f.S), m(f.S))
		buffer, err := devices.BufferOf(f.Context(), product, "NPU")
		if f.OK(err); buffer.(wrapped).String() != enginetest.PrintedMM {
			f.Errorf("the buffer holds %v", buffer)
		}
		for _, h := range []ops.Handle{m(f.S), ops.Copy(f.S, product, "DSP:0"), ops.NewVariable(f.S.On("NPU:0"), tensor.Bool).Handle(), {}} {
			_, err := devices.BufferOf(f.Context(), h, "NPU")
			f.Is(err, invalid)
		}
	})
}

func TestABackendThatIsRefusedLeavesNothingOpen(t *testing.T) {
	f := enginetest.New(t)
	inUse, beside, twice := new(spy), new(spy), new(spy)
	f.OK(f.Engine.AddBackend(backendOf("NPU", inUse)))
	f.Is(f.Engine.AddDevice("NPU:1", new(spy)), troupe.ErrAlreadyExists, "backend")
	for b, kind := range map[*backend]error{
		nil:                             invalid,
		{name: "no good"}:               invalid,
		{name: "CPU"}:                   troupe.ErrAlreadyExists,
		{name: "NPU"}:                   troupe.ErrAlreadyExists,
		{name: "PANICS"}:                troupe.ErrInternal,
		backendOf("DSP"):                troupe.ErrUnavailable,
		backendOf("DSP", beside, inUse): troupe.ErrAlreadyExists,
		backendOf("DSP", twice, twice):  invalid,
		backendOf("DSP", nil):           invalid,
		{"DSP", func() ([]devices.Custom, error) { return nil, errBroken }}: errBroken,
	} {
		f.Is(f.Engine.AddBackend(b), kind)
	}
	if inUse.closes != 0 || beside.closes != 1 || twice.closes != 1 || len(f.Engine.Devices()) != 6 {
		t.Errorf("closed %d, %d and %d times, leaving %q", inUse.closes, beside.closes, twice.closes, f.Engine.Devices())
	}
}
