package sim

import (
	"errors"
	"slices"
	"time"

	"github.com/troupe-engine/troupe/internal/membership"
	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/rounds/round"
	"github.com/troupe-engine/troupe/stress/internal/model"
)

// cancelLimit is how long a call may take to end once it has been cancelled.
const cancelLimit = 250 * time.Millisecond

var errVotedDown = errors.New("another rank gave up on the round before it was decided")

// A call does for the machine what package collectives does.
type call struct {
	round.Call
	rank    *rank
	step    *step
	seat    *seat
	model   *model.Round // nil if it brings no data
	buffers model.Buffers

	abandoned  [][]byte // the slots of a board that it gave up in mid-use
	cancelled  error
	dependents []*call // under the context of this Run, Open or Accept

	arrivedAt, cancelledAt, endedAt time.Duration
	finished                        bool // by the machine
	ended                           bool // with the verdict too, if it needs one
	failure                         *round.Failure
	heard                           *round.Failure // by a receive from any rank, of another rank
	err                             error
	checksum                        uint32 // of the buffers, once finished
}

func (c *call) bring(r *model.Round) {
	b := r.Buffers(c.Rank)
	c.model, c.buffers = r, b
	c.Kind, c.Elem, c.At = r.Kind, elem.Float32, round.Apart
	c.Dst, c.Src = elem.Bytes(b.Dst), elem.Bytes(b.Src)
	for _, part := range b.Parts {
		c.Parts = append(c.Parts, elem.Bytes(part))
	}
	if r.Kind.Rooted() {
		c.Root = r.Root
	}
	if r.Kind.Reduces() {
		c.Op, c.Len = elem.Op(r.Op), r.Len
	}
	switch r.Kind {
	case round.Broadcast:
		if c.Len = r.Len; c.Rank == c.Root {
			c.Src, c.Dst = c.Dst, nil
		}
	case round.ReduceScatter:
		c.Part = len(b.Dst)
	case round.AllGatherInto:
		c.Len, c.Part = r.Len, len(b.Src)
	case round.Gather:
		c.Part = r.Size
	case round.Agree:
		c.Elem, c.Op, c.Len = elem.Bool, elem.All, 1
		c.Src, c.Dst = elem.Bytes([]bool{r.Vote(c.Rank)}), make([]byte, 1)
	case round.Transfer:
		if c.From, c.To = r.Root, r.To; c.Rank == r.To {
			c.Part = round.ReceiverSeat
			if r.InPlace {
				c.At = len(c.Dst)
			}
			if c.step.anySender {
				c.From, c.Blocking = round.AnySender, false
			}
		}
	}
}

func (c *call) arrive() {
	r, n, st := c.rank, c.rank.node, c.step
	c.Owner, c.Holder, c.arrivedAt = c, c, n.now
	if entry := c.seat.entry; entry != nil && entry.cancelled == nil {
		entry.dependents = append(entry.dependents, c)
	} else if entry != nil && c.Withdrawn == nil {
		c.Withdrawn = entry.cancelled
	}
	if c.Quorum > 0 && c.Root == c.Rank {
		n.process.after(st.cutoff, func() { n.do(func() { n.machine.CutOff(&c.Call) }) })
	}
	if st.fault == cancelled && st.culprit == c.Rank {
		n.process.after(n.upTo(4*n.latency), func() { c.cancel(st.cause) })
	}
	if n.Log != nil {
		n.log("rank %d calls %v as %v", c.Rank, st, c.Kind)
	}
	r.calls = append(r.calls, c)
	n.open++
	n.stir()
	n.do(func() { n.machine.Arrive(&c.Call) })
}

// cancel ends the call's context. A job with a context sees that before the machine does.
func (c *call) cancel(cause error) {
	if n := c.rank.node; c.cancelled == nil && !c.finished {
		n.log("rank %d is cancelled in %v", c.Rank, c.step)
		c.cancelled, c.cancelledAt = cause, n.now
		n.wakeJobs()
		n.process.soon(func() { n.do(func() { n.machine.Cancel(&c.Call, cause) }) })
	}
}

func (c *call) interrupt(cause error) {
	if c.cancelled == nil {
		c.cancelled = cause
		for _, dependent := range c.dependents {
			dependent.cancel(cause)
		}
	}
}

func (c *call) finish(f *round.Failure) {
	n := c.rank.node
	if c.finished {
		n.Failf("%v: the call of rank %d was finished twice", c.step, c.Rank)
		return
	}
	if c.hearsOfAnotherRank(f) {
		n.process.soon(func() {
			c.Withdrawn = c.cancelled
			n.do(func() { n.machine.Arrive(&c.Call) })
		})
		return
	}
	c.finished, c.failure, c.checksum = true, f, c.buffers.Checksum()
	n.open--
	for _, slot := range c.abandoned { // as the board's next owner may, at once
		dirty(slot)
	}
	if f == nil && (c.Kind == round.Run || c.Kind == round.Open) {
		n.openedScopes++
	}
	if took := n.now - max(c.cancelledAt, n.process.thawsAt); c.cancelledAt > 0 && took > cancelLimit {
		n.Failf("%v: the call of rank %d ended %v after its cancel", c.step, c.Rank, took)
	}
	var err error
	if f != nil {
		err = f.Cause
	}
	if c.Ballot == nil {
		c.end(err)
	} else {
		n.process.soon(func() { c.askVerdict(err) })
	}
}

// hearsOfAnotherRank reports whether f is news, to a receive from any rank, of a rank
// that is not its sender. The call is then made again.
func (c *call) hearsOfAnotherRank(f *round.Failure) bool {
	if c.From != round.AnySender || f == nil || f.Rank == round.Nobody || slices.Contains(c.step.round.Ranks(), f.Rank) || f == c.heard {
		return false
	}
	c.heard = f // a machine that has stopped gives the same one again
	return true
}

// askVerdict gives the membership the last word on an atomic round.
func (c *call) askVerdict(failure error) {
	n, p := c.rank.node, c.rank.node.process
	b := membership.Ballot{Generation: n.view.Generation, Origin: c.Ballot.Origin, Serial: c.Ballot.Serial}
	p.asks[b] = append(p.asks[b], func(committed bool, err error) {
		switch {
		case err != nil || committed:
			c.end(err)
		case failure == nil:
			c.end(errVotedDown)
		default:
			c.end(failure)
		}
	})
	p.member.Decide(b, failure == nil)
}

func (c *call) end(err error) {
	r, n := c.rank, c.rank.node
	c.ended, c.endedAt, c.err = true, n.now, err
	if err != nil {
		n.note("rank %d fails in %v: %v", c.Rank, c.Kind, err)
	} else {
		n.record(c.Rank, c.Dst)
		n.log("rank %d succeeds in %v", c.Rank, c.Kind)
	}
	if err == nil && c.model != nil && n.net != nil {
		if err := c.model.Check(c.Rank, c.buffers, c.result()); err != nil {
			n.Failf("%w", err)
		}
	}
	r.calls = slices.DeleteFunc(r.calls, func(other *call) bool { return other == c })
	r.wake()
}

func (c *call) result() model.Result {
	got := model.Result{Contributors: c.Contributors, Verdict: c.Kind == round.Agree && c.Dst[0] != 0}
	parts := c.Got
	if c.Kind == round.Transfer && parts != nil {
		parts = parts[:1]
	} else if c.Kind == round.Transfer && c.Dst != nil {
		parts = [][]byte{c.Dst[:c.Filled]}
	}
	for _, part := range parts {
		got.Parts = append(got.Parts, elem.Slice[float32](part))
	}
	return got
}
