package checkpoint

import (
	"context"
	"fmt"
	"slices"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

const restoreKey = "checkpoint.RestoreFile"

// RestoreFile is [Variables.Restore] from an open file. Of a sharded variable it reads only
// this process's share. No variable changes until all have been read.
//
// If a variable is sharded over processes, RestoreFile is a collective: each process calls it
// with a stream that is bound to its node. If one cannot read its share, they all fail.
func (vs Variables) RestoreFile(ctx context.Context, d ops.Dispatcher, f *File) error {
	r := &restoring{d: d, file: f}
	all, err := vs.prepare(ctx, f.Describe, func(name string, v ops.Variable) (ops.Handle, error) { return r.read(ctx, name, v) })
	if err == nil && !f.usable() {
		err = errNoFile
	}
	if names := vs.spanning(); len(names) > 0 {
		err = r.checkTogether(ctx, names, err)
	}
	if err != nil {
		return err
	}
	return commit(ctx, d, all)
}

// A restoring keeps what is needed to check the tensors of which it has read only a share.
type restoring struct {
	d         ops.Dispatcher
	file      *File
	unchecked []located
	terms     []int64 // of their checksums
}

func (r *restoring) read(ctx context.Context, name string, v ops.Variable) (ops.Handle, error) {
	axis, _, sharded := opsInside.Sharding(v)
	if !sharded {
		t, err := r.file.Tensor(ctx, name)
		if err != nil {
			return ops.Handle{}, err
		}
		return ops.Const(r.d, t), nil
	}
	from := r.file.contents.tensors[name]
	bounds, err := boundsOf(ctx, r.d, v, from.Shape[axis])
	if err != nil {
		return ops.Handle{}, err
	}
	together := spansProcesses(v) && from.file.sealed && from.growth() == 1
	pieces, err := r.file.slices(ctx, name, axis, bounds, !together)
	if err != nil {
		return ops.Handle{}, err
	}
	if together {
		var sum uint32
		for i, t := range pieces {
			term, err := bandOf(t.DType(), from.Shape, axis, bounds[i], bounds[i+1]).term(ctx, elements(t))
			if err != nil {
				return ops.Handle{}, err
			}
			sum ^= term
		}
		r.unchecked, r.terms = append(r.unchecked, from), append(r.terms, int64(sum))
	}
	return pack(r.d, deviceOf(v), pieces), nil
}

// checkTogether is one round, which carries this process's failure if it has had one.
func (r *restoring) checkTogether(ctx context.Context, names []string, failure error) error {
	d, key := ops.On(r.d, host), ops.Key(restoreKey)
	if failure != nil {
		_ = ops.AllGather(d, ops.Fail(d, failure), key).Wait(ctx) // so that Sync does not report it again
		return failure
	}
	common := []any{names}
	for _, f := range r.file.contents.files {
		common = append(common, f.step, f.digest())
	}
	mine := append([]int64{digest(common...)}, r.terms...)
	all, err := valuesOf[int64](ctx, ops.AllGather(d, ops.Const(d, tensor.Vector(mine)), key))
	if err != nil {
		return fmt.Errorf("restoring variables that are sharded over processes: %w", err)
	}
	sums := make([]int64, len(r.terms))
	for theirs := range slices.Chunk(all, len(mine)) {
		if len(theirs) != len(mine) || theirs[0] != mine[0] {
			return errs.Invalid("the processes restore different variables, or from different files")
		}
		for i := range sums {
			sums[i] ^= theirs[1+i]
		}
	}
	for i, from := range r.unchecked {
		err := from.file.check(from.entry, sumOfZeros(from.size())^uint32(sums[i]))
		from.file.explain(&err)
		if r.file.at.explain(ctx, "restoring from", &err); err != nil {
			return err
		}
	}
	return nil
}
