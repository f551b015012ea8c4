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
	// pieceElements is about how much of a chain's result a core takes at once.
	pieceElements = 4 * blockElements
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

// A blocking cuts the operands of a chain along their leading axes.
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
	row   []int // the shape of one of its rows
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

	for last := range b.out.Shape {
		if b.cutBefore(last) {
			b.each = max(1, blockElements/(count/b.rows))
			// A large block would gain nothing, and keep other streams waiting for the whole chain.
			return b, b.rows >= 2*b.each && count/b.rows < minFused
		}
	}
	return b, false
}

// cutBefore takes all but the last axes as one. It reports false unless each operand has all of those or none.
func (b *blocking) cutBefore(last int) bool {
	cut := func(shape []int) (rows int, row []int) {
		first := max(len(shape)-last, 0)
		rows = 1
		for _, length := range shape[:first] {
			rows *= length
		}
		return rows, shape[first:]
	}
	b.rows, b.row = cut(b.out.Shape)
	for i := range b.operands {
		o := &b.operands[i]
		rows, row := cut((*dense.Tensor)(o.whole).Shape())
		if o.cut, o.row = rows == b.rows, row; !o.cut && rows != 1 {
			return false
		}
	}
	return true
}

// A fusedRun is a chain on its way through the blocks.
type fusedRun struct {
	blocking
	result slot
	done   int // blocks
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
	run := &fusedRun{blocking: b, result: slot{tensor: (*tensor.Tensor)(whole)}}
	run.result.buffer = f.claim(run.result.tensor, nil)
	f.settle()
	for i := range b.operands {
		if o := &b.operands[i]; !o.cut {
			o.whole = rowsOf(o.whole, o.row, 0, 1, 1)
		}
	}
	return run
}

// runFused takes the chain through its blocks until the turn is over, and steps past it after
// the last. It reports false, having undone all, if the chain should run step by step. That
// includes a failure, whose text may give a position.
func (f *frame) runFused(ctx context.Context, r dispatch.Replica, chain []Step) bool {
	if f.fusing == nil {
		if f.fusing = f.startFused(chain); f.fusing == nil {
			return false
		}
	}
	run := f.fusing
	first, blocks := run.done, run.rows/run.each
	err := r.Enter(chain[0].Call.Op).Split(blocks-first, max(1, pieceElements/(run.result.tensor.Len()/blocks)), func(lo, hi int) error {
		w := f.borrowWorker()
		defer f.returnWorker(w)
		for block := first + lo; block < first+hi; block++ {
			if block > first && (ctx.Err() != nil || r.TurnIsOver()) {
				return stoppedAt(block)
			}
			if err := w.runBlock(ctx, r, chain, run, block); err != nil {
				return err
			}
		}
		return nil
	})
	if block, stopped := err.(stoppedAt); stopped {
		run.done = int(block) // any later one that has run will only run again
		return true
	}
	if f.fusing = nil; err != nil {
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

// stoppedAt is the first block that has yet to run.
type stoppedAt int

func (stoppedAt) Error() string { return "the chain has paused" }

// borrowWorker returns a frame for one core's blocks.
func (f *frame) borrowWorker() (w *frame) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if last := len(f.workers) - 1; last >= 0 {
		w, f.workers = f.workers[last], f.workers[:last]
	} else {
		w = f.program.newFrame()
	}
	w.limit(f.budget)
	return w
}

func (f *frame) returnWorker(w *frame) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.workers = append(f.workers, w)
}

// runBlock takes one block through the chain. The last block has the rows that are left over.
func (f *frame) runBlock(ctx context.Context, r dispatch.Replica, chain []Step, run *fusedRun, block int) error {
	start, end := block*run.each, (block+1)*run.each
	if run.rows-end < run.each {
		end = run.rows
	}
	dst := rowsOf(run.result.tensor, run.row, start, end, run.rows)
	for _, o := range run.operands {
		if o.cut {
			f.values[o.value].tensor = rowsOf(o.whole, o.row, start, end, run.rows)
		} else {
			f.values[o.value].tensor = o.whole
		}
	}
	defer func() {
		f.target = nil
		for _, o := range run.operands {
			f.drop(o.value)
		}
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
		if err := f.run(ctx, r, step, call); err != nil {
			return err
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
	return nil
}

// rowsOf views some of t's rows, each of that shape.
func rowsOf(t *tensor.Tensor, row []int, start, end, rows int) *tensor.Tensor {
	whole := (*dense.Tensor)(t)
	size := len(whole.Bytes()) / rows
	shape := append(append(make([]int, 0, dense.MaxRank), end-start), row...)
	view, _ := dense.Wrap(whole.Type(), shape, whole.Bytes()[start*size:end*size])
	return (*tensor.Tensor)(view)
}
