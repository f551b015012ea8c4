package sim

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/troupe-engine/troupe/internal/rounds/round"
	"github.com/troupe-engine/troupe/stress/internal/trial"
)

// A rank follows its generation's script.
type rank struct {
	coroutine
	node  *node
	calls []*call // that have not ended
}

// A seat is a rank's place in one scope.
type seat struct {
	scope  any
	id     int
	entry  *call // the Run, Open or Accept whose context it is under, or nil
	parent *seat
}

func (r *rank) main(id int) {
	at := &seat{scope: r.node.root, id: id}
	if v := r.node.script.service; v != nil {
		v.play(r, at)
	}
	r.follow(r.node.script, at)
	r.await(func() bool { return len(r.calls) == 0 })
	r.node.rankEnded()
}

func (r *rank) follow(sc *script, at *seat) {
	n := r.node
	for i, st := range sc.steps {
		if q := sc.quit; q != nil && q.rank == at.id && q.before == i {
			if q.viaParent {
				at = at.parent
			}
			r.leave(at, q.cause)
			return
		}
		if !n.lockstep && n.OneIn(4) {
			r.sleep(n.upTo(4 * n.latency))
		}
		switch {
		case n.closed:
			return
		case st.fault == flooded:
			r.flood(st, at)
		case st.round != nil:
			r.attend(st, at)
		case st.kind == round.Resync:
			r.await(func() bool { return !slices.ContainsFunc(r.calls, func(c *call) bool { return c.step.absent == nil }) })
			r.needed(r.make(r.newCall(st, at)))
		default:
			r.enter(st, at)
		}
	}
	if at.parent != nil {
		r.leave(at, nil)
	}
}

func (r *rank) leave(at *seat, cause error) {
	n := r.node
	n.log("rank %d of a scope leaves it: %v", at.id, cause)
	n.do(func() { n.machine.Leave(at.scope, at.id, cause) })
}

func (r *rank) attend(st *step, at *seat) {
	if !slices.Contains(st.round.Ranks(), at.id) || st.absent != nil && st.absent[at.id] {
		return
	}
	n, c := r.node, r.newCall(st, at)
	switch {
	case st.culprit != at.id:
	case st.fault == late:
		r.sleep(n.upTo(100 * n.latency))
	case st.fault == timedOut:
		r.sleep(n.upTo(3 * roundTimeout))
	}
	r.make(c)
	if errors.Is(c.err, round.ErrPeerLost) && (st.vital || n.OneIn(2)) { // otherwise later rounds meet the loss too
		n.process.moveOn()
	}
}

// flood has the culprit abort more rounds than the others can remember.
func (r *rank) flood(st *step, at *seat) {
	if at.id != st.culprit {
		return
	}
	r.await(func() bool { return len(r.calls) == 0 })
	r.sleep(r.node.latency)
	for i := range r.node.limits.Unattended + 10 {
		c := &call{rank: r, step: st, seat: at}
		c.Kind, c.Scope, c.Rank, c.Key, c.Withdrawn = round.Skip, at.scope, at.id, fmt.Sprint("flood ", i), st.cause
		r.make(c)
	}
}

// needed gives the generation up if a call fails that the script cannot do without.
func (r *rank) needed(c *call) bool {
	if c.err != nil && (c.step.cause == nil || !blames(c.err, c.step.cause)) {
		r.node.process.moveOn()
	}
	return c.err == nil
}

func (r *rank) enter(st *step, at *seat) {
	n, sc := r.node, st.inner[0]
	r.await(func() bool { return len(r.calls) == 0 })
	var c *call
	switch {
	case st.kind == round.Split:
		c = r.make(r.newCall(st, at))
		if st.colours[at.id] < 0 {
			r.needed(c)
			return
		}
		sc = st.inner[st.colours[at.id]]
	case st.kind == round.Run:
		if c = n.runs[st]; c == nil { // a process's ranks share one
			c = r.newCall(st, at)
			n.runs[st] = c
			r.make(c)
		}
	case st.among != nil && !slices.Contains(st.among, at.id):
		return
	case at.id == st.culprit:
		c = r.open(st, at)
	default:
		c = r.accept(st, at)
	}
	if !r.needed(c) {
		return
	}
	inside := &seat{scope: c.NewScope, id: c.NewRank, entry: c, parent: at}
	want := at.id
	switch st.kind {
	case round.Run:
		inside.id = at.id
	case round.Open:
		if st.among != nil {
			want = slices.Index(st.among, at.id)
		}
	case round.Split:
		inside.entry, want = at.entry, slices.Index(sc.members, st.members[at.id])
	}
	if inside.id != want || st.kind != round.Run && c.NewSize != len(sc.members) {
		n.Failf("%v: rank %d became rank %d of %d, want %d of %d", st, at.id, inside.id, c.NewSize, want, len(sc.members))
		return
	}
	r.follow(sc, inside)
}

var decoy = []byte("decoy")

func payloadOf(st *step) []byte { return fmt.Append(nil, "scope ", st.number) }

func (r *rank) open(st *step, at *seat) *call {
	n := r.node
	if st.fault == decoyed {
		c := r.newCall(st, at)
		if c.Payload = decoy; r.make(c).err != nil {
			return c
		}
		r.sleep(n.upTo(2 * n.latency))
		cancel := func() { n.do(func() { n.machine.Cancel(&c.Call, st.cause) }) }
		inside := &seat{scope: c.NewScope, id: c.NewRank}
		trial.Pick(n.Dice,
			func() { r.leave(inside, st.cause) },
			func() { cancel(); r.leave(inside, nil) },
			func() { r.leave(inside, nil); cancel() },
		)()
	}
	c := r.newCall(st, at)
	c.Payload = payloadOf(st)
	return r.make(c)
}

func (r *rank) accept(st *step, at *seat) *call {
	for {
		c := r.newCall(st, at)
		c.Kind, c.From = round.Accept, st.culprit
		if r.make(c).err != nil || bytes.Equal(c.Payload, payloadOf(st)) {
			return c
		}
		if st.fault != decoyed || !bytes.Equal(c.Payload, decoy) {
			r.node.Failf("%v: rank %d accepted the payload %q", st, at.id, c.Payload)
		}
		r.leave(&seat{scope: c.NewScope, id: c.NewRank}, nil)
	}
}

// newCall returns the rank's call for a step, with the step's fault if it is the culprit.
func (r *rank) newCall(st *step, at *seat) *call {
	c := &call{rank: r, step: st, seat: at}
	c.Kind, c.Scope, c.Rank, c.Key, c.Among = st.kind, at.scope, at.id, st.key, st.among
	c.Blocking, c.Timed, c.Atomic, c.Quorum = !st.detached, st.fault == timedOut, st.atomic, st.quorum
	if st.kind == round.Split {
		c.Part, c.At = st.colours[at.id], st.orders[at.id]
	}
	if st.fault == mismatched && st.quorum > 0 && (st.shorthanded || r.node.hostile) {
		c.Timed = true // a mismatch is certain to be found only if all ranks come
	}
	brought := st.round
	if at.id == st.culprit {
		switch st.fault {
		case invalid:
			c.Invalid = st.cause
		case withdrawn:
			c.Withdrawn = st.cause
		case aborted:
			c.Desc, c.Blocking, c.Withdrawn, brought = round.Desc{Kind: round.Skip}, false, st.cause, nil
		case mismatched:
			if c.Stepped = true; st.other != nil {
				if brought = st.other; brought.Kind != round.Gather {
					c.Quorum = 0
				}
			}
		}
	}
	if brought != nil {
		c.bring(brought)
	}
	st.calls = append(st.calls, c)
	return c
}

// make returns when the call has ended, unless its step is detached.
func (r *rank) make(c *call) *call {
	c.arrive()
	if !c.step.detached {
		r.await(func() bool { return c.ended })
	}
	return c
}
