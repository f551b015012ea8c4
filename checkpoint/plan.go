package checkpoint

import (
	"context"
	"maps"
	"slices"

	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/tensor"
)

// A plan says which rank holds each byte of a file. Every rank works it out from the
// same figures, and so comes to the same plan or the same error.
type plan struct {
	rank    *collectives.Rank
	head    []byte
	tensors []*planned // in the file's order
}

type planned struct {
	*entry
	own   []byte // this rank's elements
	bands []band // by rank, and empty where an earlier rank holds the same
	whole bool   // on every rank
}

// The fields of what a rank says about its shards.
const (
	claimStep = iota
	claimDigest
	claimProcess
	claimLengths // one for each tensor, along its sharded axis
)

func (s *Shards) plan(ctx context.Context, r *collectives.Rank) (*plan, error) {
	names := slices.Sorted(maps.Keys(s.tensors))
	claims, err := collectives.AllGather(ctx, r, s.claim(names))
	if err != nil {
		return nil, err
	}
	holders, err := s.holders(claims)
	if err != nil {
		return nil, agreed{err}
	}
	h := &header{entries: make([]entry, len(names)), metadata: map[string]string{}, step: s.Step}
	maps.Copy(h.metadata, s.Metadata)
	tensors := make([]*planned, len(names))
	for i, name := range names {
		t := s.tensors[name]
		h.entries[i] = entry{name: name, DType: typeNames[t.DType()], Shape: t.Shape()}
		tensors[i] = &planned{entry: &h.entries[i], own: elements(t), bands: make([]band, r.Size())}
		if along, sharded := s.sharded[name]; !sharded {
			size := int64(len(tensors[i].own))
			tensors[i].bands[0], tensors[i].whole = band{size, 0, size}, true
		} else if err := tensors[i].divide(along, holders, func(rank int) int { return int(claims[rank][claimLengths+i]) }); err != nil {
			return nil, agreed{err}
		}
	}
	if err := addUpSums(ctx, r, tensors); err != nil {
		return nil, err
	}
	p := &plan{rank: r}
	var order []*entry
	if p.head, order, err = h.layOut(); err != nil {
		return nil, err
	}
	for _, e := range order {
		i, _ := slices.BinarySearch(names, e.name)
		p.tensors = append(p.tensors, tensors[i])
	}
	return p, nil
}

func (s *Shards) claim(names []string) []int64 {
	claim, common := make([]int64, claimLengths+len(names)), []any{s.processes, s.sharded}
	for i, name := range names {
		shape := []int(s.tensors[name].Shape())
		if along, sharded := s.sharded[name]; sharded {
			claim[claimLengths+i], shape = int64(shape[along.axis]), withLength(shape, along.axis, 0)
		}
		common = append(common, name, typeNames[s.tensors[name].DType()], len(shape))
		for _, n := range shape {
			common = append(common, n)
		}
	}
	claim[claimStep], claim[claimDigest], claim[claimProcess] = int64(s.Step), digest(common...), int64(s.process)
	return claim
}

// holders returns the first rank of each process.
func (s *Shards) holders(claims [][]int64) ([]int, error) {
	for rank, claim := range claims {
		switch first := claims[0]; {
		case claim[claimStep] != first[claimStep]:
			return nil, errs.Invalid("rank 0 is at step %d, but rank %d is at step %d", first[claimStep], rank, claim[claimStep])
		case claim[claimDigest] != first[claimDigest]:
			return nil, errs.Invalid("the variables of ranks 0 and %d differ in their names, types, shapes or sharding", rank)
		}
	}
	holders := slices.Repeat([]int{-1}, s.processes)
	for rank, claim := range slices.Backward(claims) {
		holders[claim[claimProcess]] = rank
	}
	if missing := slices.Index(holders, -1); missing >= 0 {
		return nil, errs.Invalid("no rank has the shards of process %d, of the %d that there were at the capture", missing, s.processes)
	}
	return holders, nil
}

// divide lays the holders' shards side by side, and gives t its whole shape.
func (t *planned) divide(along sharding, holders []int, lengthOn func(rank int) int) error {
	bounds := []int{0}
	for i, rank := range holders {
		bounds = append(bounds, bounds[i]+lengthOn(rank))
	}
	length := bounds[len(holders)]
	if along.length != tensor.Unknown && length != along.length {
		return errs.Invalid("variable %q has the length %d along axis %d, but its shards add up to %d", t.name, along.length, along.axis, length)
	}
	t.Shape = withLength(t.Shape, along.axis, length)
	for i, rank := range holders {
		t.bands[rank] = bandOf(typeNamed(t.DType), t.Shape, along.axis, bounds[i], bounds[i+1])
	}
	return nil
}

// addUpSums gives each tensor its checksum, which the header needs before any byte moves.
func addUpSums(ctx context.Context, r *collectives.Rank, tensors []*planned) (err error) {
	terms := make([]uint32, len(tensors))
	for i, t := range tensors {
		b := t.bands[r.ID()]
		if t.whole {
			b = t.bands[0]
		}
		if terms[i], err = b.term(ctx, t.own); err != nil {
			return err
		}
	}
	all, err := collectives.AllGather(ctx, r, terms)
	if err != nil {
		return err
	}
	for i, t := range tensors {
		t.sum = sumOfZeros(sizeOf(typeNamed(t.DType), t.Shape))
		for rank, theirs := range all {
			if rank == 0 || !t.whole {
				t.sum ^= theirs[i]
			} else if theirs[i] != all[0][i] {
				return agreed{errs.Invalid("variable %q is not sharded over processes, but ranks 0 and %d hold different values", t.name, rank)}
			}
		}
	}
	return nil
}
