package model

import (
	"fmt"
	"hash/crc32"
	"slices"
	"sync"

	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/rounds/round"
	"github.com/troupe-engine/troupe/stress/internal/trial"
)

// Kinds lists the collectives that a Round can be. The last two take a reducer.
var Kinds = []round.Kind{
	round.Barrier, round.AllReduce, round.Reduce, round.ReduceScatter, round.Scan, round.Broadcast, round.Gather,
	round.AllGather, round.AllGatherInto, round.Scatter, round.AllToAll, round.Transfer, round.Agree,
	round.AllReduceValue, round.ReduceValue,
}

// A Round is one collective, whose inputs follow from its seed. So any rank, in
// any process, can work out what it should get.
type Round struct {
	Kind      round.Kind
	Op        collectives.Op
	Size, Len int
	Root, To  int  // a transfer goes from Root to To, and in an Agree only Root may vote no
	InPlace   bool // or, in a transfer, into the receiver's buffer
	seed      uint64

	once  sync.Once
	total []float32
}

// Draw returns a round among size ranks. One rank alone makes no transfer.
func Draw(d *trial.Dice, kind round.Kind, size, length int) *Round {
	r := &Round{Kind: kind, Op: collectives.Sum, Size: size, Len: length, Root: d.IntN(size), InPlace: d.OneIn(2), seed: d.Uint64()}
	switch {
	case kind == round.Transfer && size == 1:
		r.Kind = round.Barrier
	case kind == round.Transfer:
		r.To = (r.Root + d.Between(1, size-1)) % size
	case kind.Reduces() && d.OneIn(2):
		r.Op = trial.Pick(d, collectives.Mean, collectives.Min, collectives.Max)
	}
	return r
}

func (r *Round) String() string {
	return fmt.Sprintf("%v of length %d among %d ranks, root %d", r.Kind, r.Len, r.Size, r.Root)
}

// Ranks lists those who take part.
func (r *Round) Ranks() []int {
	if r.Kind == round.Transfer {
		return []int{r.Root, r.To}
	}
	return UpTo(r.Size)
}

// UpTo lists the ranks below n.
func UpTo(n int) []int {
	ranks := make([]int, n)
	for i := range ranks {
		ranks[i] = i
	}
	return ranks
}

// Vote returns a rank's vote in an Agree.
func (r *Round) Vote(rank int) bool { return rank != r.Root || r.seed%2 == 0 }

// cut returns where a rank's part of a whole begins. The parts are uneven.
func (r *Round) cut(rank int) int { return int(int64(r.Len) * int64(rank*rank) / int64(r.Size*r.Size)) }

func (r *Round) ragged(index, most int) []float32 {
	return Row(r.seed, index, int((r.seed>>8+uint64(index)*2654435761)%uint64(most+1)))
}

func (r *Round) input(rank int) []float32 {
	switch r.Kind {
	case round.Gather, round.AllGather:
		return r.ragged(rank, r.Len)
	case round.AllGatherInto:
		return Row(r.seed, rank, r.cut(rank+1)-r.cut(rank))
	}
	return Row(r.seed, rank, r.Len)
}

func (r *Round) part(from, to int) []float32 { return r.ragged(from*r.Size+to, r.Len/r.Size+2) }

func each(ranks []int, f func(rank int) []float32) (parts [][]float32) {
	for _, rank := range ranks {
		parts = append(parts, f(rank))
	}
	return parts
}

// Buffers are what one rank brings.
type Buffers struct {
	Dst, Src []float32
	Parts    [][]float32
}

// unwritten is a value that no result has.
const unwritten = -99999

// Buffers returns a rank's buffers.
func (r *Round) Buffers(rank int) (b Buffers) {
	blank := func(n int) []float32 { return slices.Repeat([]float32{unwritten}, n) }
	switch isRoot := rank == r.Root; r.Kind {
	case round.AllReduce, round.Scan, round.Reduce:
		if b.Src = r.input(rank); r.Kind == round.Reduce && !isRoot {
			break
		}
		if b.Dst = b.Src; !r.InPlace {
			b.Dst = blank(r.Len)
		}
	case round.ReduceScatter:
		b.Dst, b.Src = blank(r.cut(rank+1)-r.cut(rank)), r.input(rank)
	case round.AllGatherInto:
		b.Dst, b.Src = blank(r.Len), r.input(rank)
	case round.Broadcast:
		if b.Dst = blank(r.Len); isRoot {
			b.Dst = r.input(rank)
		}
	case round.Scatter, round.AllToAll:
		if isRoot || r.Kind == round.AllToAll {
			b.Parts = each(UpTo(r.Size), func(to int) []float32 { return r.part(rank, to) })
		}
	case round.Gather, round.AllGather, round.AllReduceValue, round.ReduceValue, round.Transfer:
		if isRoot || r.Kind != round.Transfer {
			b.Src = r.input(rank)
		} else if r.InPlace && rank == r.To {
			b.Dst = blank(r.Len + 1)
		}
	}
	return b
}

// Checksum changes when the buffers do.
func (b Buffers) Checksum() (sum uint32) {
	for _, values := range append([][]float32{b.Dst, b.Src}, b.Parts...) {
		sum = crc32.Update(sum, crc32.IEEETable, elem.Bytes(values))
	}
	return sum
}

// A Result is what a call gave, besides Dst.
type Result struct {
	Parts        [][]float32
	Verdict      bool
	Contributors []int // to the root of a quorum
}

// Check returns an error unless a call that succeeded got the right answer.
func (r *Round) Check(rank int, b Buffers, got Result) error {
	if r.Kind == round.Agree && got.Verdict != r.Vote(r.Root) {
		return fmt.Errorf("%v: rank %d got the verdict %v", r, rank, got.Verdict)
	}
	dst, parts := r.want(rank, got.Contributors)
	if !Same(b.Dst, dst) {
		return fmt.Errorf("%v: in dst of rank %d, %s", r, rank, Difference(b.Dst, dst))
	}
	if len(got.Parts) != len(parts) && parts != nil {
		return fmt.Errorf("%v: rank %d got %d parts, want %d", r, rank, len(got.Parts), len(parts))
	}
	for i, part := range parts {
		if !Same(got.Parts[i], part) {
			return fmt.Errorf("%v: in part %d of rank %d, %s", r, i, rank, Difference(got.Parts[i], part))
		}
	}
	if len(b.Src) > 0 && (len(b.Dst) == 0 || &b.Dst[0] != &b.Src[0]) && !Same(b.Src, r.input(rank)) {
		return fmt.Errorf("%v: src of rank %d was written", r, rank)
	}
	return nil
}

func (r *Round) reduced(ranks []int) []float32 {
	if ranks == nil {
		r.once.Do(func() { r.total = r.reduced(UpTo(r.Size)) })
		return r.total
	}
	total := make([]float32, r.Len)
	copy(total, reduce(ranks, func(rank int) []float32 { return Row(r.seed, rank, min(r.Len, period)) }, r.Op))
	return repeat(total)
}

func (r *Round) want(rank int, contributors []int) (dst []float32, parts [][]float32) {
	if rank != r.Root && (r.Kind == round.Reduce || r.Kind == round.ReduceValue || r.Kind == round.Gather) {
		return nil, nil
	}
	switch r.Kind {
	case round.AllReduce, round.Reduce:
		dst = r.reduced(contributors)
	case round.Scan:
		dst = r.reduced(UpTo(rank + 1))
	case round.ReduceScatter:
		dst = r.reduced(nil)[r.cut(rank):r.cut(rank+1)]
	case round.Broadcast:
		dst = r.input(r.Root)
	case round.AllGatherInto:
		dst = slices.Concat(each(UpTo(r.Size), r.input)...)
	case round.AllReduceValue, round.ReduceValue:
		parts = [][]float32{r.reduced(contributors)}
	case round.Gather, round.AllGather:
		parts = each(UpTo(r.Size), func(from int) []float32 {
			if contributors != nil && !slices.Contains(contributors, from) {
				return nil
			}
			return r.input(from)
		})
	case round.Scatter:
		parts = [][]float32{r.part(r.Root, rank)}
	case round.AllToAll:
		parts = each(UpTo(r.Size), func(from int) []float32 { return r.part(from, rank) })
	case round.Transfer:
		if rank == r.To {
			parts = [][]float32{r.input(r.Root)}
		}
		if rank == r.To && r.InPlace {
			dst = append(r.input(r.Root), unwritten)
		}
	}
	return dst, parts
}
