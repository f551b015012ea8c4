package program

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/troupe-engine/troupe/internal/numeric/dense"
	"github.com/troupe-engine/troupe/internal/wiring/dispatch"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

// A frame is one replica's run of a program.
type frame struct {
	program *Program
	runner  dispatch.Runner
	values  []slot
	next    int       // the step
	fusing  *fusedRun // of the chain from that step on, if it is part done
	memory

	mu      sync.Mutex
	workers []*frame // for the blocks of chains, and idle
}

// A slot holds a value from its step until its last use.
type slot struct {
	tensor *tensor.Tensor
	buffer *buffer // nil if the elements are not the frame's to use again
}

// Begin starts one replica's run on its inputs.
func (p *Program) Begin(input func(i int) *tensor.Tensor) dispatch.Frame {
	f, _ := p.frames.Get().(*frame)
	if f == nil {
		f = p.newFrame()
	}
	for i, v := range p.inputs {
		f.values[v].tensor = input(i)
	}
	return f
}

func (p *Program) newFrame() *frame {
	f := &frame{program: p, runner: opsInside.NewRunner(), values: slices.Clone(p.initial), memory: newMemory(p.reuse)}
	f.runner.Use(&f.memory)
	return f
}

func (f *frame) limit(b *dense.Budget) {
	f.budget = b
	f.runner.Limit(b)
}

func (f *frame) Advance(ctx context.Context, r dispatch.Replica) (*tensor.Tensor, error) {
	f.limit(r.Budget())
	defer f.runner.Share(nil) // a frame may outlive the engine
	for steps, begun := f.program.steps, false; f.next < len(steps); begun = true {
		switch step := &steps[f.next]; {
		case !r.Live():
			return nil, context.Canceled // only an echo: the job has its cause
		case step.isRound:
			return f.values[step.Inputs[0]].tensor, nil
		case begun && r.TurnIsOver():
			return nil, dispatch.ErrPaused
		case step.fused > 0 && f.runFused(ctx, r, steps[f.next:][:step.fused]):
		default:
			f.runner.Share(r.Enter(step.Call.Op))
			if err := f.run(ctx, r, step, &step.Call); err != nil {
				return nil, fmt.Errorf("node %q (%s): %w%s", step.Node, step.Call.Op.Name(), err, step.Site.Suffix())
			}
			f.drop(step.lastUses...)
			f.next++
		}
	}
	return nil, nil
}

func (f *frame) run(ctx context.Context, r dispatch.Replica, step *Step, call *ops.Call) error {
	rank, replicas := r.Rank(step.level)
	f.runner.Begin(call, rank, replicas)
	defer f.runner.End()
	for _, v := range step.Inputs {
		if f.runner.Add(f.values[v].tensor); !step.builtin {
			f.values[v].buffer.escape() // a user's kernel may keep what it sees
		}
	}
	if _, err := f.runner.Infer(); err != nil {
		return err
	}
	outputs, err := f.runner.Run(ctx)
	f.store(step, outputs...)
	return err
}

func (f *frame) Resume(output *tensor.Tensor) {
	step := &f.program.steps[f.next]
	f.store(step, output)
	f.drop(step.lastUses...)
	f.next++
}

// store keeps the outputs of a step, each of which may share an input's elements.
func (f *frame) store(step *Step, outputs ...*tensor.Tensor) {
	for i, t := range outputs {
		var shared *buffer
		for _, v := range step.Inputs {
			if b := f.values[v].buffer; b.holds(t) {
				shared = b
			}
		}
		f.values[step.First+i] = slot{t, f.claim(t, shared)}
	}
	f.settle()
}

func (f *frame) drop(values ...int) {
	for _, v := range values {
		f.release(f.values[v].buffer)
		f.values[v] = slot{}
	}
}

func (f *frame) End(output func(i int, t *tensor.Tensor)) {
	p := f.program
	for i, v := range p.outputs {
		output(i, f.values[v].tensor)
	}
	// The outputs' buffers are never released, so they are the caller's for good.
	copy(f.values, p.initial)
	f.next = 0
	f.age()
	for _, w := range f.workers {
		w.age()
	}
	p.frames.Put(f)
}
