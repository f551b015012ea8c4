package optim_test

import (
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"testing"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/checkpoint"
	"github.com/troupe-engine/troupe/internal/testkit/enginetest"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/ops/graph"
	"github.com/troupe-engine/troupe/ops/nn"
	"github.com/troupe-engine/troupe/ops/optim"
	"github.com/troupe-engine/troupe/tensor"
)

var adam = optim.Config{Rule: optim.AdamW{Decay: 0.1}, Rate: optim.Constant(0.1), Shard: true}

func TestAStepThatFailsChangesNothing(t *testing.T) {
	f := enginetest.New(t)
	m, params := newFit(f.SP)
	opt := must(optim.New(t.Context(), f.SP, params, adam))
	state := func() map[string]*tensor.Tensor { return must(opt.Variables().Capture(t.Context(), f.SP, 0)).Tensors }
	f.OK(opt.Step(f.SP, m.losses).Wait(t.Context()))
	before := state()

	broken := errors.New("broken")
	var cancel context.CancelFunc
	onReplica1 := func(d ops.Dispatcher, do func(*ops.KernelContext) error) ops.Handle {
		return ops.Mul(d, m.losses(d), enginetest.Through(d, enginetest.Num(d, 1), func(k *ops.KernelContext) error {
			if k.Replica() == 0 {
				return nil
			}
			return do(k)
		}))
	}
	for _, c := range []struct {
		kind   error
		text   string
		losses func(ops.Dispatcher) ops.Handle
	}{
		{broken, "", func(d ops.Dispatcher) ops.Handle {
			return onReplica1(d, func(*ops.KernelContext) error { return broken })
		}},
		{context.Canceled, "", func(d ops.Dispatcher) ops.Handle {
			return onReplica1(d, func(k *ops.KernelContext) error {
				cancel()
				return enginetest.Await(k, nil)
			})
		}},
		{troupe.ErrInvalidArgument, "the mean loss", func(d ops.Dispatcher) ops.Handle {
			return ops.Add(d, m.losses(d), enginetest.Num(d, float32(math.Inf(1))))
		}},
		{troupe.ErrInvalidArgument, "the norm of the gradients", func(d ops.Dispatcher) ops.Handle {
			return ops.Sqrt(d, ops.Mul(d, m.losses(d), enginetest.Num(d, 0)))
		}},
	} {
		fn := compiled(opt, c.losses)
		for _, step := range []func(ops.Dispatcher) ops.Handle{
			func(d ops.Dispatcher) ops.Handle { return opt.Step(d, c.losses) },
			func(d ops.Dispatcher) ops.Handle { return fn.Call(d)[0] },
		} {
			var ctx context.Context
			ctx, cancel = context.WithCancel(t.Context())
			f.Fails(step(f.Stream(ctx).On(f.P)), c.kind, c.text)
			cancel()
			if !maps.EqualFunc(before, state(), tensor.Equal) {
				t.Fatalf("a step that failed with %v %s has changed a variable", c.kind, c.text)
			}
		}
	}
	opt.Step(f.SP, func(d ops.Dispatcher) ops.Handle { return ops.Reshape(d, m.losses(d), 7) })
	f.OK(opt.Step(f.SP, m.losses).Wait(t.Context()))
	f.Reads(opt.Steps().Read(f.SP), "int64 2")
}

func TestAStepReadsEveryVariableOnceAndFirst(t *testing.T) {
	f := enginetest.New(t)
	m, params := newFit(f.SP)
	opt := must(optim.New(t.Context(), f.SP, params, adam))
	fn := compiled(opt, func(d ops.Dispatcher) ops.Handle {
		return ops.Dropout(d, ops.Add(d, m.losses(d), m.losses(d)), 0.5, ops.Scalar(d, int64(1)), opt.Steps().Read(d), ops.PerReplica)
	})
	var uses []string
	for _, n := range fn.Nodes() {
		if op := n.Op(); op != nil && (op.Def().Stateful || op.Name() == "Split") {
			uses = append(uses, op.Name())
		}
	}
	reads := slices.Index(uses, "Split")
	if got, want := slices.Compact(uses), []string{"ReadVariable", "Split", "troupe.AssignAll"}; !slices.Equal(got, want) || reads != len(opt.Variables()) {
		t.Errorf("got %d reads and runs of %q, want %d and %q", reads, got, len(opt.Variables()), want)
	}
}

func TestTiedUnusedAndFrozenParameters(t *testing.T) {
	f := enginetest.New(t)
	p := nn.NewParams(f.SP, 1)
	tied, unused, frozen := p.New("tied", nn.Constant(1)), p.New("unused", nn.Constant(1)), p.New("frozen", nn.Constant(3))
	params := checkpoint.Variables{"tied": tied, "again": tied, "unused": unused}
	opt := must(optim.New(t.Context(), f.SP, params, optim.Config{Rule: optim.SGD{Decay: 1}, Rate: optim.Constant(0.25)}))
	inner := must(graph.Trace("inner", nil, func(d ops.Dispatcher, _ []ops.Handle) []ops.Handle { return []ops.Handle{tied.Read(d)} }))
	f.Near("the loss", opt.Step(f.SP, func(d ops.Dispatcher) ops.Handle {
		return ops.MulAdd(d, tied.Read(d), frozen.Read(d), inner.Call(d)[0])
	}), 4)
	f.Near("tied", tied.Read(f.SP), 1-0.25*(3+1+1))
	f.Near("unused", unused.Read(f.SP), 1)
	f.Near("frozen", frozen.Read(f.SP), 3)
}

func TestParallelLayersRefuseASplitBatch(t *testing.T) {
	f := enginetest.New(t)
	p := nn.NewParams(f.SP, 1)
	up, down := nn.NewColumnParallel(p.In("up"), 2, 2), nn.NewRowParallel(p.In("down"), 2, 3)
	opt := must(optim.New(t.Context(), f.SP, p.Variables(), adam))
	x := enginetest.Floats(f.S, xs, 4, 2)
	byRows := func(d ops.Dispatcher, x ops.Handle) ops.Handle { return ops.Split(d, x, 0) }
	mine := byRows(f.SP, x)
	for _, hidden := range []func(ops.Dispatcher) nn.Pieces{
		func(d ops.Dispatcher) nn.Pieces { return up.Apply(d, byRows(d, x)) },
		func(d ops.Dispatcher) nn.Pieces { return up.Apply(d, x).Map(d, byRows) },
		func(d ops.Dispatcher) nn.Pieces { return nn.Split(d, mine) },
	} {
		losses := func(d ops.Dispatcher) ops.Handle { return down.Apply(d, hidden(d)) }
		f.Fails(opt.Step(f.SP, losses), troupe.ErrInvalidArgument, "do not also split the batch")
		f.Fails(compiled(opt, losses).Call(f.SP)[0], troupe.ErrInvalidArgument, "do not also split the batch")
	}
	outside := nn.Split(f.SP, mine)
	f.Fails(opt.Step(f.SP, func(d ops.Dispatcher) ops.Handle { return down.Apply(d, outside) }), troupe.ErrInvalidArgument, "do not also split the batch")
	alone := func(d ops.Dispatcher) ops.Handle { return down.Apply(d, nn.Split(d, x)) }
	f.OK(opt.Step(f.SP, alone).Wait(t.Context()))
	f.OK(compiled(opt, alone).Call(f.SP)[0].Wait(t.Context()))
	f.Reads(opt.Steps().Read(f.SP), "int64 2")
}

func TestMistakesAreNamed(t *testing.T) {
	f := enginetest.New(t)
	m, params := newFit(f.SP)
	sgd, rate := optim.SGD{}, optim.Constant(1)
	for text, c := range map[string]optim.Config{
		"the Rule is <nil>":      {Rate: rate},
		"the Rule is *optim.SGD": {Rule: (*optim.SGD)(nil), Rate: rate},
		"the Rate is nil":        {Rule: sgd},
		"Clip is -1":             {Rule: sgd, Rate: rate, Clip: -1},
		"Momentum is 1":          {Rule: optim.SGD{Momentum: 1}, Rate: rate},
		"Betas[1] is NaN":        {Rule: optim.AdamW{Betas: [2]float64{0, math.NaN()}}, Rate: rate},
		"0 as a float32":         {Rule: optim.AdamW{Epsilon: 1e-60}, Rate: rate},
		"Decay is +Inf":          {Rule: optim.AdamW{Decay: math.Inf(1)}, Rate: rate},
		"rate must be finite":    {Rule: sgd, Rate: optim.Constant(math.NaN())},
		"at least 1 step, not 0": {Rule: sgd, Rate: optim.Cosine(1, 0, 0)},
		"last rate is -1":        {Rule: sgd, Rate: optim.Linear(1, -1, 5)},
		"cannot take -1 steps":   {Rule: sgd, Rate: optim.Warmup(-1, rate)},
		"a schedule to follow":   {Rule: sgd, Rate: optim.Warmup(1, nil)},
	} {
		_, err := optim.New(t.Context(), f.SP, params, c)
		f.Is(err, troupe.ErrInvalidArgument, text)
	}
	for text, params := range map[string]checkpoint.Variables{
		"no parameters":  nil,
		"zero Handle":    {"a": {}},
		"holds int32":    {"a": ops.NewVariable(f.S, tensor.Int32)},
		"unknown length": {"a": ops.NewVariable(f.S, tensor.Float32, tensor.Unknown)},
		`"b" is on`:      {"a": m.w, "b": ops.NewVariable(f.S, tensor.Float32)},
	} {
		_, err := optim.New(t.Context(), f.SP, params, adam)
		f.Is(err, troupe.ErrInvalidArgument, text)
	}
	for _, name := range []string{"optim.steps", "optim.a.mean"} {
		_, err := optim.New(t.Context(), f.SP, checkpoint.Variables{"a": m.w, name: m.b}, adam)
		f.Is(err, troupe.ErrAlreadyExists, name, "Config.Name")
	}

	opt := must(optim.New(t.Context(), f.SP, params, adam))
	for text, loss := range map[string]ops.Handle{
		"not made by New":   (*optim.Optimizer)(nil).Step(f.SP, m.losses),
		"losses is nil":     opt.Step(f.SP, nil),
		"dispatcher is nil": opt.Step(nil, m.losses),
		"zero Handle":       opt.Step(f.SP, func(ops.Dispatcher) ops.Handle { return ops.Handle{} }),
		"on no parameter":   opt.Step(f.SP, func(ops.Dispatcher) ops.Handle { return m.losses(f.SP) }),
		"(at step_test.go:": opt.Step(f.SP, func(d ops.Dispatcher) ops.Handle { return ops.Reshape(d, m.losses(d), 7) }),
	} {
		f.Fails(loss, troupe.ErrInvalidArgument, text)
	}
	f.Reads(opt.Steps().Read(f.SP), "int64 0")
}
