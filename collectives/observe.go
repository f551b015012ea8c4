package collectives

import (
	"context"

	"github.com/troupe-engine/troupe/internal/observe"
	"github.com/troupe-engine/troupe/internal/rounds/round"
)

// unobserved reports whether c is a round whose clock has not been started.
func (c *call) unobserved() bool { return c.began == 0 && c.Kind.Observed() }

func (r *Rank) performObserved(ctx context.Context, c *call) error {
	c.began = r.group.observer.Now()
	err := r.perform(ctx, c)
	c.observe(ctx, r.size, err)
	return err
}

// observe reports the end of c, which was one of size calls.
func (c *call) observe(ctx context.Context, size int, err error) {
	e := observe.Event{Round: true, Name: c.Kind.String(), Key: c.Key, Rank: c.Rank, Last: round.Nobody, Began: c.began, Bytes: c.bytesSent(), Err: err}
	e.ProcessOf = c.group.processes(c.members)
	switch {
	case err != nil:
		if c.failure != nil {
			e.Missing = c.failure.Missing
		}
	case c.Quorum > 0 && c.Rank == c.Root:
		e.Last, e.Missing = c.Last, allBut(c.Contributors, size)
	default:
		e.Last = c.Last
	}
	c.group.observer.Ended(ctx, &e)
}

// bytesSent counts the bytes that c gives to its round.
func (c *call) bytesSent() int {
	bytes := len(c.Src)
	for _, part := range c.Parts {
		bytes += len(part)
	}
	return bytes
}

// allBut lists the ranks below size that are not in present, which ascends.
func allBut(present []int, size int) (absent []int) {
	for rank := range size {
		if len(present) > 0 && present[0] == rank {
			present = present[1:]
		} else {
			absent = append(absent, rank)
		}
	}
	return absent
}

// processes returns what gives the process of each rank among members, or nil.
func (g *Group) processes(members []int) func(rank int) int {
	if g.processOf == nil || members == nil {
		return g.processOf
	}
	return func(rank int) int {
		if rank < 0 || rank >= len(members) { // another process or the caller may have put it in an error
			return round.Nobody
		}
		return g.processOf(members[rank])
	}
}
