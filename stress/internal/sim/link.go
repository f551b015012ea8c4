package sim

import (
	"time"

	"github.com/troupe-engine/troupe/internal/errs"
)

const (
	// frameBytes is the header that a connection puts before a message or a chunk.
	frameBytes = 16
	// goodbyeLimit is how long the last frames of a process that has left may take.
	goodbyeLimit = 2 * time.Second
)

// A link is one node's end of its connection to another, which is made when
// first used. A broken one is only a suspicion: the membership has the last word.
type link struct {
	*node
	peer *node
	out  wire

	used, ended, concluded bool
	hasLeft                bool
	peersFarewell          []byte
	silent                 error // set once nothing more can come
}

func (n *node) link(index int) *link {
	l := n.links[index]
	if l == nil {
		peer := n.nodes[index]
		l = &link{node: n, peer: peer, out: wire{from: n.process, to: peer.process}}
		n.links[index] = l
	}
	return l
}

func (n *node) eachLink(f func(*link)) {
	for i := range n.nodes {
		if l := n.links[i]; l != nil {
			f(l)
		}
	}
}

func (l *link) farEnd() *link { return l.peer.link(l.index) }

func (l *link) send(bytes int, deliver func()) {
	if l.ended {
		return
	}
	far := l.farEnd()
	if !l.used && (l.peer.closed || l.peer.process.stopped || l.out.cut) { // the dial fails
		l.process.hangUp(&far.out, l.broken)
	}
	l.used, far.used = true, far.used || !l.out.cut
	l.messages++
	l.bytes += frameBytes + bytes
	l.stir()
	l.out.carry(func() {
		l.peer.whenStarted(func() {
			if !far.ended && !l.peer.closed {
				l.peer.do(deliver)
			}
		})
	})
}

// sever loses what is on the way, and has both ends notice.
func (l *link) sever() {
	far := l.farEnd()
	l.out.cut, far.out.cut = true, true
	if far.used {
		l.process.hangUp(&l.out, far.broken)
	}
	if l.used {
		l.process.hangUp(&far.out, l.broken)
	}
}

func (l *link) broken() {
	if !l.started {
		l.whenStarted(l.broken)
		return
	}
	if l.ended || l.closed {
		return
	}
	l.ended = true
	switch {
	case l.hasLeft:
		l.left(l.peersFarewell)
	case l.unwatched:
		l.giveUpIfBroken()
	default:
		l.process.member.Suspect(l.process.now(), l.view.Generation, l.peer.index, errHangup)
		if l.process.Rolling {
			l.giveUpIfBroken()
		}
	}
}

func (l *link) conclude(cause error, tell func()) {
	if !l.concluded {
		l.concluded, l.ended = true, true
		l.do(tell)
		l.fallSilent(cause)
	}
}

func (l *link) fallSilent(cause error) {
	if l.silent == nil {
		l.silent = cause
	}
	l.wakeJobs()
}

func peerLost(why error) error { return errs.New(errs.PeerLost, "%v: %v", errs.PeerLost, why) }

func (l *link) lost(why error) {
	cause := peerLost(why)
	for i := range l.peer.Local { // even if its goodbye came first
		l.net.Lost(l.peer.First+i, cause)
	}
	l.conclude(cause, func() {})
}

func (l *link) left(farewell []byte) {
	l.conclude(peerLost(errHangup), func() { l.net.Left(l.peer.First, l.peer.Local, farewell) })
}

func (l *link) sayGoodbye() {
	if far := l.farEnd(); l.used && !l.ended {
		l.send(len(l.farewell), func() { far.left(l.farewell) })
	}
}

// expectGoodbye lets an open connection deliver its last frames first.
func (l *link) expectGoodbye(farewell []byte) {
	l.hasLeft, l.peersFarewell = true, farewell
	if l.used && !l.ended {
		l.process.after(goodbyeLimit, func() { l.left(farewell) })
	} else {
		l.left(farewell)
	}
}

func (n *node) goUnwatched() {
	n.unwatched = true
	n.eachLink((*link).giveUpIfBroken)
	n.net.Reawait()
	n.wakeJobs()
}

// Await connects to the rank's process if nobody else will tell of its end.
func (n *node) Await(rank int) {
	if peer := n.nodeOf(rank); n.unwatched && peer != n && !n.link(peer.index).used {
		n.link(peer.index).send(0, func() {})
	}
}

func (l *link) giveUpIfBroken() {
	if l.ended && !l.concluded && !l.hasLeft {
		cause := peerLost(errHangup)
		for i := range l.peer.Local {
			l.do(func() { l.net.Silent(l.peer.First+i, cause) })
		}
		l.fallSilent(cause)
	}
}
