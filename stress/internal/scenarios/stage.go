package scenarios

import (
	"context"
	"fmt"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/scheduler"
	"github.com/troupe-engine/troupe/stress/internal/model"
	"github.com/troupe-engine/troupe/stress/internal/trial"
	"github.com/troupe-engine/troupe/tensor"
)

// A stage is a trial's engine, with a parallel device over all its CPUs.
type stage struct {
	*trial.Trial
	engine   *troupe.Engine
	cpus     []string
	parallel string
	// networked says that word of a round's end may still be on its way.
	networked bool
}

func newStage(t *trial.Trial) *stage { return newStageOf(t, t.Replicas) }

func newStageOf(t *trial.Trial, cpus int) *stage {
	s := &stage{Trial: t, engine: must(troupe.New(troupe.WithCPUs(cpus)))}
	t.Watch(func() (_, _ string) { return trial.Describe(s.engine), "" })
	t.Cleanup(func() {
		if !s.networked {
			s.checkNoRoundIsOpen()
		}
		t.OK(s.engine.Close(), "Close")
	})
	s.cpus = s.engine.Devices()
	s.parallel = must(s.engine.Parallel(s.cpus...))
	return s
}

func (s *stage) checkNoRoundIsOpen() {
	for _, g := range trial.Snapshot(s.engine).Groups {
		if len(g.Rounds)+g.Scopes > 0 {
			s.Failf("every call has ended, and a group still has %d scopes, and these rounds:\n%v", g.Scopes, g)
		}
	}
}

// must is for setting up. The trial reports the panic as its failure.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// stream returns a stream on the parallel device, in a mode that d chooses.
func (s *stage) stream(ctx context.Context, d *trial.Dice) *scheduler.Stream {
	var opts []scheduler.Option
	switch d.IntN(6) {
	case 0:
		opts = append(opts, scheduler.Synchronous())
	case 1:
		opts = append(opts, scheduler.WithInFlightLimit(d.Between(1, 4)))
	}
	return s.engine.Stream(ctx, opts...).On(s.parallel)
}

// perhapsCancelled returns a context that, once in five, is soon cancelled with
// the one cause in causes. Call wait when done.
func (s *stage) perhapsCancelled(d *trial.Dice) (ctx context.Context, causes []error, wait func()) {
	if !d.OneIn(5) {
		return s.Context(), nil, func() {}
	}
	ctx, cancel := context.WithCancelCause(s.Context())
	fault, d := s.Fault(), d.Fork()
	return ctx, []error{fault}, s.Go(func() {
		d.Linger()
		cancel(fault)
	})
}

func vector[T tensor.Element](d ops.Dispatcher, values []T) ops.Handle {
	return ops.Const(d, tensor.Vector(values))
}

func pack[T tensor.Element](d ops.Dispatcher, rows [][]T) ops.Handle {
	components := make([]ops.Handle, len(rows))
	for i, row := range rows {
		components[i] = vector(d, row)
	}
	return ops.Pack(d, components...)
}

func read[T tensor.Element](ctx context.Context, h ops.Handle) ([]T, error) {
	value, err := h.Value(ctx)
	if err != nil {
		return nil, err
	}
	return tensor.Values[T](value)
}

// holds returns h's error. If there is none, it checks h's value.
func (s *stage) holds(h ops.Handle, want []float32, what string) error {
	got, err := read[float32](s.Context(), h)
	if err == nil && !model.Same(got, want) {
		s.Failf("%s: %s", what, model.Difference(got, want))
	}
	return err
}

// sumOfSquares issues the main job, and returns the right answer with it. The
// squares pass through hook, unless it is nil.
func (s *stage) sumOfSquares(on ops.Dispatcher, d *trial.Dice, hook func(*ops.KernelContext) error) (ops.Handle, []float32) {
	rows := model.Rows(d.Uint64(), s.Replicas, model.Length(d))
	x := pack(on, rows)
	y := ops.Mul(on, x, x)
	if hook != nil {
		y = through(on, y, hook)
	}
	for _, row := range rows {
		for i, v := range row {
			row[i] = v * v
		}
	}
	return ops.AllReduce(on, y, collectives.Sum), model.Reduce(rows, collectives.Sum)
}

// goodJob checks that the main job works, as it must after any fault.
func (s *stage) goodJob(d *trial.Dice, after string) {
	on := s.stream(s.Context(), d)
	sum, want := s.sumOfSquares(on, d, nil)
	what := fmt.Sprint("the all-reduce after ", after)
	s.OK(s.holds(sum, want, what), what)
	s.OK(on.Sync(s.Context()), what)
}

// through returns x by way of a user's kernel, which calls hook.
func through(d ops.Dispatcher, x ops.Handle, hook func(*ops.KernelContext) error) ops.Handle {
	op := must(ops.NewOp(ops.Def{Name: "Hook", Inputs: 1, Shape: sameShape, Kernel: func(k *ops.KernelContext) error {
		err := hook(k)
		k.SetOutput(0, k.Input(0))
		return err
	}}))
	return ops.Apply(d, op, ops.Attrs{}, x)[0]
}

func sameShape(c *ops.ShapeContext) error {
	c.SetOutput(0, c.Input(0))
	return nil
}

// onReplica returns a hook in which one replica misbehaves.
func onReplica(culprit int, misbehave func() error) func(*ops.KernelContext) error {
	return func(k *ops.KernelContext) error {
		if k.Replica() != culprit {
			return nil
		}
		return misbehave()
	}
}
