package ranktest

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/numeric/elem"
)

// A trial is one round, to be compared with a model.
type trial struct {
	kind    string
	op      collectives.Op
	length  int // of each src, or of all the parts together where they may differ
	root    int
	inPlace bool
	even    bool // the parts are as equal as they can be
	atomic  bool
	seed    uint64
}

var (
	reducingKinds = []string{"AllReduce", "Reduce", "Scan", "ReduceScatter", "AllReduceMany"}
	movingKinds   = []string{"Broadcast", "AllGatherInto", "AllGather", "Gather", "Scatter", "AllToAll", "Send"}
	trialKinds    = slices.Concat(reducingKinds, movingKinds)
)

// cut divides t.length into n lengths. salt gives another division.
func (t trial) cut(n, salt int) []int {
	random := rand.New(rand.NewPCG(t.seed, uint64(salt)))
	ends := filled(n, t.length)
	for i := range n - 1 {
		switch {
		case t.even:
			ends[i] = t.length * (i + 1) / n
		case i > 0 && random.IntN(4) == 0:
			ends[i] = ends[i-1]
		default:
			ends[i] = random.IntN(t.length + 1)
		}
	}
	slices.Sort(ends)
	for i := n - 1; i > 0; i-- {
		ends[i] -= ends[i-1]
	}
	return ends
}

func pieces[T any](whole []T, lengths []int) [][]T {
	return convert(lengths, func(n int) []T {
		piece := whole[:n]
		whole = whole[n:]
		return piece
	})
}

// A site is one rank's part in a trial. It notes what is wrong with its buffers.
type site[T collectives.Element] struct {
	trial
	ctx    context.Context
	rank   *rank
	opts   []collectives.Option
	checks []func() error
}

// guard is how many elements on either side of a buffer must stay as they were.
const guard = 64

// buffer returns memory that holds before, and must come to hold after.
func (s *site[T]) buffer(name string, before, after []T) []T {
	start := guard + int(s.seed+uint64(s.rank.ID()+len(s.checks)))&7 // so that alignments differ
	memory := junk[T](start + len(before) + guard)
	buf := memory[start : start+len(before)]
	copy(buf, before)
	s.checks = append(s.checks, func() error {
		defer clear(memory) // the race detector reports any later use by the engine
		if !identical(memory[:start], junk[T](start)) || !identical(memory[start+len(buf):], junk[T](guard)) {
			return fmt.Errorf("memory beside %s was written", name)
		}
		return s.compare(name, buf, after)
	})
	return buf
}

// compare allows another NaN only where there was arithmetic.
func (s *site[T]) compare(name string, got, want []T) error {
	err := sameBits(got, want)
	if err == nil && slices.Contains(movingKinds, s.kind) && !identical(got, want) {
		err = errors.New("a NaN changed")
	}
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

// junk is made of bytes that are valid in every type, bool included.
func junk[T any](n int) []T {
	memory := make([]T, n)
	copy(elem.Bytes(memory), filled(len(elem.Bytes(memory)), byte(1)))
	return memory
}

func (s *site[T]) src(values []T) []T { return s.buffer("src", values, values) }
func (s *site[T]) dst(want []T) []T   { return s.buffer("dst", junk[T](len(want)), want) }

func (s *site[T]) pair(values, want []T) (dst, src []T) {
	if s.inPlace {
		buf := s.buffer("the buffer", values, want)
		return buf, buf
	}
	return s.dst(want), s.src(values)
}

// returned checks results after the buffers are wiped, so none may lie in a src.
func (s *site[T]) returned(got, want [][]T) {
	s.checks = append(s.checks, func() error {
		if len(got) != len(want) {
			return fmt.Errorf("got %d parts, want %d", len(got), len(want))
		}
		for i := range got {
			if err := s.compare(fmt.Sprint("part ", i), got[i], want[i]); err != nil {
				return err
			}
		}
		return nil
	})
}

// try runs t on every rank of w, and describes how it differs from the model.
func (m model[T]) try(w world, t trial) error {
	prepare := m.prepareMove
	if slices.Contains(reducingKinds, t.kind) {
		prepare = m.prepareReduction
	}
	call := prepare(t, len(w.Ranks))
	return errors.Join(w.each(func(ctx context.Context, r *rank) error {
		s := &site[T]{trial: t, ctx: ctx, rank: r}
		if t.atomic {
			s.opts = append(s.opts, collectives.Atomic())
		}
		err := call(s, r.ID())
		for i := 0; err == nil && i < len(s.checks); i++ {
			err = s.checks[i]()
		}
		if err != nil {
			return fmt.Errorf("rank %d of %d, %T, %v, %+v: %w", r.ID(), r.Size(), *new(T), t.op, t, err)
		}
		return nil
	})...)
}

func (m model[T]) prepareReduction(t trial, size int) func(s *site[T], id int) error {
	srcs := m.inputs(t.seed, t.op, filled(size, t.length))
	want := m.reduce(t.op, srcs)
	switch t.kind {
	case "Reduce":
		return func(s *site[T], id int) error {
			var dst, src []T
			if id == t.root {
				dst, src = s.pair(srcs[id], want)
			} else {
				src = s.src(srcs[id])
			}
			return collectives.Reduce(s.ctx, s.rank, dst, src, t.op, t.root, s.opts...)
		}
	case "Scan":
		wants := convert(counting(size), func(n int) []T { return m.reduce(t.op, srcs[:n]) })
		return func(s *site[T], id int) error {
			dst, src := s.pair(srcs[id], wants[id])
			return collectives.Scan(s.ctx, s.rank, dst, src, t.op, s.opts...)
		}
	case "ReduceScatter":
		lengths := t.cut(size, 0)
		return func(s *site[T], id int) error {
			part := pieces(want, lengths)[id]
			if !t.inPlace {
				return collectives.ReduceScatter(s.ctx, s.rank, s.dst(part), s.src(srcs[id]), t.op, s.opts...)
			}
			after := slices.Clone(srcs[id])
			copy(pieces(after, lengths)[id], part)
			whole := s.buffer("the buffer", srcs[id], after)
			return collectives.ReduceScatter(s.ctx, s.rank, pieces(whole, lengths)[id], whole, t.op, s.opts...)
		}
	case "AllReduceMany":
		lengths := t.cut(1+int(t.seed%20), 0)
		return func(s *site[T], id int) error {
			dsts, bufs := pieces(want, lengths), pieces(srcs[id], lengths)
			for i := range dsts {
				dsts[i], bufs[i] = s.pair(bufs[i], dsts[i])
			}
			return collectives.AllReduceMany(s.ctx, s.rank, dsts, bufs, t.op, s.opts...)
		}
	}
	return func(s *site[T], id int) error {
		dst, src := s.pair(srcs[id], want)
		return collectives.AllReduce(s.ctx, s.rank, dst, src, t.op, s.opts...)
	}
}

func (m model[T]) prepareMove(t trial, size int) func(s *site[T], id int) error {
	lengths := t.cut(size, 0)
	parts := m.inputs(t.seed, t.op, lengths)
	whole := slices.Concat(parts...)
	switch t.kind {
	case "Broadcast":
		return func(s *site[T], id int) error {
			if id == t.root {
				return collectives.Broadcast(s.ctx, s.rank, s.src(whole), t.root, s.opts...)
			}
			return collectives.Broadcast(s.ctx, s.rank, s.dst(whole), t.root, s.opts...)
		}
	case "AllGatherInto":
		return func(s *site[T], id int) error {
			dst := s.dst(whole)
			src := s.src(parts[id])
			if t.inPlace {
				src = pieces(dst, lengths)[id]
				copy(src, parts[id])
			}
			return collectives.AllGatherInto(s.ctx, s.rank, dst, src, s.opts...)
		}
	case "AllGather":
		return func(s *site[T], id int) error {
			got, err := collectives.AllGather(s.ctx, s.rank, s.src(parts[id]), s.opts...)
			s.returned(got, parts)
			return err
		}
	case "Gather":
		return func(s *site[T], id int) error {
			got, err := collectives.Gather(s.ctx, s.rank, s.src(parts[id]), t.root, s.opts...)
			if id == t.root {
				s.returned(got, parts)
			} else {
				s.returned(got, nil)
			}
			return err
		}
	case "Scatter":
		return func(s *site[T], id int) error {
			var dealt [][]T
			if id == t.root {
				dealt = convert(parts, s.src)
			}
			got, err := collectives.Scatter(s.ctx, s.rank, dealt, t.root, s.opts...)
			s.returned([][]T{got}, parts[id:id+1])
			return err
		}
	case "AllToAll":
		sent := convert(counting(size), func(n int) [][]T { return m.inputs(t.seed+uint64(n), t.op, t.cut(size, n)) })
		return func(s *site[T], id int) error {
			got, err := collectives.AllToAll(s.ctx, s.rank, convert(sent[id], s.src), s.opts...)
			s.returned(got, convert(sent, func(from [][]T) []T { return from[id] }))
			return err
		}
	}
	// Each rank sends to the one that is root places on, round a ring.
	messages := m.inputs(t.seed, t.op, filled(size, t.length))
	return func(s *site[T], id int) error {
		src, from := s.src(messages[id]), (id+size-t.root)%size
		sending := collectives.Start(s.ctx, s.rank, func(ctx context.Context, r *rank) error {
			return collectives.Send(ctx, r, src, (id+t.root)%size)
		})
		got, err := collectives.Receive[T](s.ctx, s.rank, from)
		s.returned([][]T{got}, messages[from:from+1])
		return errors.Join(err, sending.Wait(s.ctx))
	}
}
