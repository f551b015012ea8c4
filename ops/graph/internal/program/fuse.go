package program

import (
	"context"
	"slices"

	"github.com/troupe-engine/troupe/internal/numeric/dense"
	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/wiring/dispatch"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

const (
	// blockElements keeps a few blocks in a core's own cache.
	blockElements = 1 << 14
	// minFused is the size below which whole tensors stay in that cache anyway.
	minFused = 8 * blockElements
	// maxFused is how many steps go through a block together.
	maxFused = 32
)

var addOp = Builtin("Add")

// fuse moves each elementwise step next to its only user, if that is one too.
func (s *Source) fuse() {
	const unused, shared = 0, -1
	chainOf := make([]int, len(s.Values)) // of a value's users: 1 + the index of its last step
	for _, v := range s.Outputs {
		chainOf[v] = shared
	}
	chains := make([][]Step, len(s.Steps)) // backwards, at their last steps
	for i, step := range slices.Backward(s.Steps) {
		last, chain := i, shared
		if work(s.Values[step.First].Spec, minFused) >= minFused && step.traits().Elementwise {
			if users := chainOf[step.First]; users > 0 && len(chains[users-1]) < maxFused {
				last = users - 1
			}
			chain = last + 1
		}
		chains[last] = append(chains[last], step)
		for _, v := range step.Inputs {
			if chainOf[v] == unused {
				chainOf[v] = chain
			} else if chainOf[v] != chain {
				chainOf[v] = shared
			}
		}
	}
	s.Steps = s.Steps[:0]
	for _, chain := range chains {
		if slices.Reverse(chain); len(chain) > 1 {
			chain[0].fused = len(chain)
		}
		s.Steps = append(s.Steps, chain...)
	}
}

// A blocking cuts the operands of a chain along a first axis.
type blocking struct {
	operands   []operand
	out        ops.Spec
	rows, each int   // in all, and in a block
	row        []int // the shape of one row of the output
}

// An operand is a value that a chain takes from outside.
type operand struct {
	value int
	whole *tensor.Tensor
	cut   bool  // otherwise every block gets all of it
	shape []int // as the blocks see it, but for the first length
}

// blocksOf reports false if the chain should run step by step.
func (f *frame) blocksOf(chain []Step) (b blocking, ok bool) {
	largest := 0
	for _, step := range chain {
		for _, v := range step.Inputs {
			largest = max(largest, f.values[v].tensor.Len())
		}
	}
	if largest < minFused {
		return b, false
	}
	specs := map[int]ops.Spec{}
	for _, step := range chain {
		inputs := make([]ops.Spec, len(step.Inputs))
		for i, v := range step.Inputs {
			if _, seen := specs[v]; !seen {
				t := f.values[v].tensor
				specs[v], b.operands = ops.SpecOf(t), append(b.operands, operand{value: v, whole: t})
			}
			inputs[i] = specs[v]
		}
		outputs, err := step.Call.Op.Infer(step.Call.Attrs, inputs...)
		if err != nil {
			return b, false
		}
		specs[step.First], b.out = outputs[0], outputs[0]
	}
	count, err := dense.Check(elem.Type(b.out.DType), b.out.Shape)
	if err != nil || count == 0 {
		return b, false
	}

	flat := !slices.ContainsFunc(b.operands, func(o operand) bool { return o.whole.Len() != count && o.whole.Len() != 1 })
	if b.rows = count; !flat {
		b.rows, b.row = b.out.Shape[0], b.out.Shape[1:]
	}
	for i := range b.operands {
		switch o := &b.operands[i]; {
		case !flat:
			o.shape = specs[o.value].Shape
			o.cut = len(o.shape) == len(b.out.Shape) && o.shape[0] == b.rows
		case o.whole.Len() == count:
			o.shape, o.cut = []int{count}, true
		}
	}
	// A lone row would take other loops through the kernels than the whole does.
	b.each = max(2, blockElements/(count/b.rows))
	return b, b.rows >= 2*b.each
}

// A fusedRun is a chain on its way through the blocks.
type fusedRun struct {
	blocking
	result slot
	shape  []int // of a block of the result
	done   int   // rows
}

// startFused returns nil if the chain should run step by step.
func (f *frame) startFused(chain []Step) *fusedRun {
	b, ok := f.blocksOf(chain)
	if !ok {
		return nil
	}
	whole, err := f.Allocate(elem.Type(b.out.DType), b.out.Shape)
	if err != nil {
		return nil
	}
	run := &fusedRun{blocking: b, result: slot{tensor: (*tensor.Tensor)(whole)}, shape: append([]int{0}, b.row...)}
	run.result.buffer = f.claim(run.result.tensor, nil)
	f.settle()
	for _, o := range b.operands {
		if !o.cut {
			view, _ := (*dense.Tensor)(o.whole).Reshape(o.shape)
			f.values[o.value].tensor = (*tensor.Tensor)(view)
		}
	}
	return run
}

// runFused takes the chain through its next block, and steps past it after the last. It
// reports false, having undone all, if the chain should run step by step. That includes
// a failure, whose text may give a position.
func (f *frame) runFused(ctx context.Context, r dispatch.Replica, chain []Step) bool {
	if f.fusing == nil {
		if f.fusing = f.startFused(chain); f.fusing == nil {
			return false
		}
	}
	run := f.fusing
	start, end := run.done, run.done+run.each
	if run.rows-end < run.each {
		end = run.rows
	}
	for _, o := range run.operands {
		if o.cut {
			f.values[o.value].tensor = rowsOf(o.whole, o.shape, start, end, run.rows)
		}
	}
	ok := f.runBlock(ctx, r, chain, rowsOf(run.result.tensor, run.shape, start, end, run.rows))
	if run.done = end; ok && end < run.rows {
		return true
	}
	f.fusing = nil
	for _, o := range run.operands {
		f.values[o.value].tensor = o.whole
	}
	if !ok {
		f.release(run.result.buffer)
		return false
	}
	f.values[chain[len(chain)-1].First] = run.result
	for i := range chain {
		f.drop(chain[i].lastUses...)
	}
	f.next += len(chain)
	return true
}

// runBlock takes one block through the chain, and leaves the result in dst.
func (f *frame) runBlock(ctx context.Context, r dispatch.Replica, chain []Step, dst *tensor.Tensor) (ok bool) {
	defer func() {
		f.target = nil
		for i := range chain {
			f.drop(chain[i].First)
		}
	}()
	for i := range chain {
		step := &chain[i]
		call := &step.Call
		if step.is("BiasAdd") { // which has Add's kernel, and a rule that a flat block need not pass
			call = &ops.Call{Op: addOp}
		}
		if i == len(chain)-1 {
			f.target = (*dense.Tensor)(dst)
		}
		if f.run(ctx, r, step, call) != nil {
			return false
		}
		for _, v := range step.lastUses {
			if v != step.First && slices.ContainsFunc(chain[:i], func(earlier Step) bool { return earlier.First == v }) {
				f.drop(v)
			}
		}
	}
	if result := f.values[chain[len(chain)-1].First].tensor; result != dst { // the kernel passed its input on
		copy((*dense.Tensor)(dst).Bytes(), (*dense.Tensor)(result).Bytes())
	}
	return true
}

// rowsOf views some of t's rows. It writes their number into shape.
func rowsOf(t *tensor.Tensor, shape []int, start, end, rows int) *tensor.Tensor {
	whole := (*dense.Tensor)(t)
	size := len(whole.Bytes()) / rows
	shape[0] = end - start
	view, _ := dense.Wrap(whole.Type(), shape, whole.Bytes()[start*size:end*size])
	return (*tensor.Tensor)(view)
}
