package sim

import (
	"errors"
	"slices"
	"strings"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/rounds/round"
)

// maxKeys is how many counts of keys a rank may keep: a batch that it has not
// retired, a batch that others have not, and a few that are in use.
const maxKeys = 2*256 + 64

func (n *node) checkNothingIsLeft() {
	if n.closed {
		return
	}
	state := n.machine.Snapshot()
	if n.net != nil {
		state.Scopes -= n.Local // the group's own
	}
	if len(state.Rounds)+state.Ahead+state.Boards+state.Scopes+n.openedScopes > 0 || state.Keys > n.Local*maxKeys || n.machine.NeedsTick() {
		n.Failf("when all ranks were done, process %d had %d opened scopes and still held %#v", n.ID, n.openedScopes, state)
	}
}

// blames reports whether err has the text of cause, which is all that crosses a process.
func blames(err, cause error) bool { return strings.Contains(err.Error(), cause.Error()) }

// A hearing is the judging of one step, once the simulation is over.
type hearing struct {
	*generation
	*step
	quit    *quit // if it bears on the step
	quitted bool  // the quitter was due, and did not come
	opened  bool  // it lies in an opened scope, which ends when its opener is lost
}

func (g *generation) judge(sc *script, opened bool) {
	for i, st := range sc.steps {
		h := hearing{generation: g, step: st, opened: opened}
		if q := sc.quit; q != nil {
			h.quitted = i >= q.before && slices.Contains(st.round.Ranks(), q.rank)
			if h.quitted || q.interrupts {
				h.quit = q
			}
		}
		h.judge()
		for _, inner := range st.inner {
			g.judge(inner, opened || st.kind == round.Open)
		}
	}
}

func (h hearing) judge() {
	var succeeded, failed *call
	for _, c := range h.calls {
		switch {
		case c.finished && c.checksum != c.buffers.Checksum():
			h.Failf("%v: the buffers of rank %d were written after its call had ended", h.step, c.Rank)
		case !c.ended || c.Kind == round.Skip:
		case c.err == nil:
			succeeded = c
		case !h.explains(c):
			h.Failf("%v: rank %d failed, and no injected fault is the cause: %v", h.step, c.Rank, c.err)
		case !errors.Is(c.err, errs.Undecided):
			failed = c
			h.judgeMissing(c)
		}
	}
	switch {
	case succeeded == nil:
	case h.quorum > 0:
		h.judgeQuorum()
	case h.quitted || h.fault >= invalid && h.fault <= mismatched || h.fault == drifted:
		h.Failf("%v: rank %d succeeded", h.step, succeeded.Rank)
	case failed != nil && h.round != nil && (h.atomic || len(h.nodes) == 1 && h.nodes[0].net == nil):
		h.Failf("%v: rank %d succeeded, and rank %d failed: %v", h.step, succeeded.Rank, failed.Rank, failed.err)
	}
}

// explains reports whether something that was injected caused a call's error.
func (h hearing) explains(c *call) bool {
	err, n := c.err, c.rank.node
	switch {
	case errors.Is(err, errs.Undecided):
		host := h.nodes[0]
		return n.unfinished || n.excused || host.closed || host.excused
	case errors.Is(err, round.ErrLeftOut):
		return h.quorum > 0 && (c.Rank != h.round.Root || h.fault == mismatched) &&
			(h.cutoff < horizon || h.fault != none && (c.Rank == h.culprit || c.Timed || h.fault == mismatched) || h.quit != nil || h.lossIsExplained())
	case errors.Is(err, round.ErrPeerLost):
		return h.lossIsExplained()
	case errors.Is(err, round.ErrOutOfStep) && h.fault != drifted: // a loss can fail a resync on some ranks only
		return slices.ContainsFunc(h.nodes, func(n *node) bool { return n.excused || n.unfinished })
	case err == errVotedDown:
		return h.fault != none || h.quit != nil || h.lossIsExplained()
	case err == errClosed:
		return n.closed
	case errors.Is(err, round.ErrLeft) && h.receiverGaveUp(c):
		return true
	case h.quit != nil && blames(err, h.quit.cause):
		return true
	case h.kind == round.Resync && blames(err, round.ErrForgotten): // a flood has hidden the cause
		return h.fault != none || h.lossIsExplained()
	case h.fault == mismatched:
		return errors.Is(err, round.ErrMismatch) || c.Timed && blames(err, round.ErrTimeout)
	case h.fault == timedOut:
		return blames(err, round.ErrTimeout)
	case h.fault == drifted:
		return blames(err, round.ErrResynced) || errors.Is(err, round.ErrOutOfStep)
	}
	return h.cause != nil && blames(err, h.cause) && !h.quorumSurvives()
}

// receiverGaveUp reports whether a send blames a receive from any rank that failed before it
// had a sender. That takes no turn, so the sender hears only that its rank has left.
func (h hearing) receiverGaveUp(send *call) bool {
	return h.anySender && send.failure != nil && slices.ContainsFunc(h.calls, func(c *call) bool {
		return c != send && c.Rank == send.failure.Rank && c.From == round.AnySender && c.err != nil
	})
}

// quorumSurvives reports whether the step's fault may only leave the culprit out.
func (h hearing) quorumSurvives() bool {
	return h.quorum > 0 && h.quorum < h.round.Size && h.culprit != h.round.Root && h.fault != invalid &&
		h.round.Len < 1000 && h.quit == nil && !h.lossIsExplained()
}

// lossIsExplained reports whether the step needed a process that was disturbed,
// or one that went away before it had succeeded in the step.
func (h hearing) lossIsExplained() bool {
	if h.nodes[0].excused { // it keeps the membership
		return true
	}
	for _, n := range h.nodes {
		if h.opened && (n.excused || n.unfinished) {
			return true
		}
	}
	for id, member := range h.members {
		if h.round != nil && !slices.Contains(h.round.Ranks(), id) {
			continue
		}
		n := h.nodeOf(member)
		done := slices.ContainsFunc(h.calls, func(c *call) bool {
			return c.Rank == id && c.finished && c.failure == nil && c.Kind != round.Skip && h.fault != decoyed
		})
		if n.excused || n.closed && !done {
			return true
		}
	}
	return false
}

// judgeMissing checks that nobody is called missing who had come in good time.
func (h hearing) judgeMissing(failed *call) {
	if failed.failure == nil || h.disturbed || h.fault != cancelled || !blames(failed.err, h.cause) {
		return
	}
	i := slices.IndexFunc(h.calls, func(c *call) bool { return c.Rank == h.culprit })
	for _, c := range h.calls {
		if slices.Contains(failed.failure.Missing, c.Rank) && c.arrivedAt < h.calls[i].cancelledAt && !h.lossIsExplained() {
			h.Failf("%v: rank %d is said to be missing, and had come before the cancel", h.step, c.Rank)
		}
	}
}

func (h hearing) judgeQuorum() {
	i := slices.IndexFunc(h.calls, func(c *call) bool { return c.Rank == h.round.Root })
	if i < 0 || !h.calls[i].ended || h.calls[i].err != nil || h.calls[i].Kind == round.Skip {
		return
	}
	contributors := h.calls[i].Contributors
	if len(contributors) < h.quorum || !slices.Contains(contributors, h.round.Root) {
		h.Failf("%v: the contributors are %v", h.step, contributors)
	}
	for _, c := range h.calls {
		switch counted := slices.Contains(contributors, c.Rank); {
		case !c.ended:
		case counted && (c.Desc != h.calls[i].Desc || c.Invalid != nil || c.Withdrawn != nil),
			counted && errors.Is(c.err, round.ErrLeftOut) && !h.disturbed,
			!counted && c.err == nil && c.Kind != round.Skip && len(c.Contributors) != 1: // or it disagrees, and is its own quorum
			h.Failf("%v: the contributors are %v, and rank %d ended with %v", h.step, contributors, c.Rank, c.err)
		}
	}
}
