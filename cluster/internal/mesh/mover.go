package mesh

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/rounds/moves"
)

// errHalted is never seen by a user: the machine has the round's real failure.
var errHalted = errors.New("halted")

// A mover is the moves.Pipes of one job. It works on the job's goroutine,
// sending, reading and reducing by turns.
type mover struct {
	mesh *Mesh
	ctx  context.Context
	job  *moves.Job
	box  *inbox

	stage          *moves.Stage
	sent, received []int // bytes of each entry in the stage
	bytes          int   // of the stages so far
	sentOn         map[*link]bool
	head           [headerBytes]byte
	scratch        []byte
}

var moverPool = sync.Pool{New: func() any { return &mover{sentOn: map[*link]bool{}} }}

func (m *Mesh) move(ctx context.Context, job *moves.Job, box *inbox) error {
	mv := moverPool.Get().(*mover)
	mv.mesh, mv.ctx, mv.job, mv.box, mv.bytes = m, ctx, job, box, 0
	err := job.Run(mv)
	box.close(&m.spare)
	for l := range mv.sentOn {
		if err == nil {
			l.delivery.owe()
		}
	}
	clear(mv.sentOn)
	mv.mesh, mv.ctx, mv.job, mv.box, mv.stage = nil, nil, nil, nil, nil
	moverPool.Put(mv)
	return err
}

func (mv *mover) Scratch(bytes int) []byte {
	if len(mv.scratch) < bytes {
		mv.scratch = elem.Alloc(bytes)
	}
	return mv.scratch[:bytes]
}

func (mv *mover) Do(stage *moves.Stage) error {
	mv.stage, mv.sent, mv.received = stage, zeros(mv.sent, len(stage.Sends)), zeros(mv.received, len(stage.Receives))
	if mv.bytes += stage.Bytes(); mv.bytes > renewBytes {
		mv.widenWindows()
	}
	for {
		// Both are read first, so that whatever happens later ends the wait.
		mv.box.signal.Take()
		silenced := mv.silentPeers()

		sentSome, allSent := mv.push()
		gotSome, allGot, err := mv.pull()
		switch {
		case err != nil:
			return err
		case allSent && allGot:
			return nil
		case mv.box.halted.Load():
			return errHalted
		case mv.ctx.Err() != nil:
			return errs.FromContext(mv.ctx)
		case sentSome || gotSome:
			mv.read()
		case silenced != nil:
			return silenced
		case !mv.mesh.poller.poll(mv.ctx, mv.bytes, mv.box.signal.Posted, mv.read):
			mv.mesh.poller.sleeping(true)
			mv.box.signal.Park(mv.ctx.Done())
			mv.mesh.poller.sleeping(false)
		}
	}
}

// widenWindows lets the stage's senders keep their links full. They get equal shares
// of the spare bytes at most, since the stage lasts as long as the slowest.
func (mv *mover) widenWindows() {
	senders := 0
	for range mv.receiving {
		senders++
	}
	for _, r := range mv.receiving {
		l := mv.mesh.linkTo(r.From.Rank)
		if l == nil || l.delay.window() == minWindow {
			continue
		}
		l.ping()
		mv.box.mu.Lock()
		w := &mv.box.stream(r.From.Rank).window
		credit := w.widen(min(w.wanted(len(r.Into)), l.delay.window(), minWindow+spareBytes/senders), &mv.mesh.spare)
		mv.box.mu.Unlock()
		mv.sendCredit(r.From, credit)
	}
}

func zeros(s []int, n int) []int {
	s = slices.Grow(s[:0], n)[:n]
	clear(s)
	return s
}

// sending visits the unfinished sends that no earlier one to the same peer is
// ahead of. Those to one peer are next to each other.
func (mv *mover) sending(yield func(int, *moves.Send) bool) {
	sends := mv.stage.Sends
	for i := range sends {
		behind := i > 0 && sends[i-1].To == sends[i].To && mv.sent[i-1] < len(sends[i-1].Data)
		if mv.sent[i] < len(sends[i].Data) && !behind && !yield(i, &sends[i]) {
			return
		}
	}
}

// receiving is sending for the receives.
func (mv *mover) receiving(yield func(int, *moves.Receive) bool) {
	receives := mv.stage.Receives
	for i := range receives {
		behind := i > 0 && receives[i-1].From == receives[i].From && mv.received[i-1] < len(receives[i-1].Into)
		if mv.received[i] < len(receives[i].Into) && !behind && !yield(i, &receives[i]) {
			return
		}
	}
}

// eachAwaitedLink visits the links that the stage still needs.
func (mv *mover) eachAwaitedLink(yield func(rank int, l *link) bool) {
	previous := -1
	visit := func(rank int) bool {
		l, again := mv.mesh.linkTo(rank), rank == previous
		previous = rank
		return l == nil || again || yield(rank, l)
	}
	for _, r := range mv.receiving {
		if !visit(r.From.Rank) {
			return
		}
	}
	for _, s := range mv.sending {
		if !visit(s.To.Rank) {
			return
		}
	}
}

func (mv *mover) silentPeers() error {
	for rank, l := range mv.eachAwaitedLink {
		l.watch()
		if cause := l.silent.Load(); cause != nil {
			return &moves.PeerError{Rank: rank, Err: *cause}
		}
	}
	return nil
}

func (mv *mover) read() {
	for _, l := range mv.eachAwaitedLink {
		l.poll()
	}
}

// push sends one chunk of each send that has credit and room.
func (mv *mover) push() (some, all bool) {
	all = true
	for i, s := range mv.sending {
		chunk := s.Data[mv.sent[i]:]
		chunk = chunk[:min(len(chunk), chunkBytes)]
		if mv.spend(s.To.Rank, len(chunk)) {
			if mv.sendChunk(s.To, chunk) {
				mv.sent[i] += len(chunk)
				some = true
			} else {
				mv.spend(s.To.Rank, -len(chunk))
			}
		}
		all = all && mv.sent[i] == len(s.Data)
	}
	return some, all
}

// spend takes bytes from the window to a rank, if they fit.
func (mv *mover) spend(rank, bytes int) bool {
	mv.box.mu.Lock()
	defer mv.box.mu.Unlock()
	s := mv.box.stream(rank)
	fits := s.unreturned+bytes <= minWindow
	if fits {
		s.unreturned += bytes
	}
	return fits
}

func (mv *mover) sendChunk(to moves.Peer, chunk []byte) bool {
	if l := mv.mesh.linkTo(to.Rank); l != nil {
		mv.sentOn[l] = true
		header{chunkFrame, len(chunk), mv.job.Rank, to.Serial}.put(mv.head[:])
		return l.sendChunk(mv.head[:], chunk, mv.box)
	}
	place, _ := mv.mesh.inboxes.find(to.Serial).land(mv.job.Rank, len(chunk)) // spend has kept the window
	_, _ = place.fill(0, func(b []byte) (int, error) { return copy(b, chunk), nil })
	place.complete()
	return true
}

// pull uses what has arrived, and gives credit for it.
func (mv *mover) pull() (some, all bool, err error) {
	all = true
	for i, r := range mv.receiving {
		for mv.received[i] < len(r.Into) {
			landed, chunk, credit := mv.next(r, mv.received[i])
			mv.sendCredit(r.From, credit)
			if landed+len(chunk) == 0 {
				break
			}
			mv.received[i] += landed
			if left := len(r.Into) - mv.received[i]; len(chunk) > 0 && len(chunk) != min(left, chunkBytes) {
				return false, false, &moves.PeerError{Rank: r.From.Rank, Err: fmt.Errorf("%w: its data does not fit the round", errs.Internal)}
			}
			if len(chunk) > 0 {
				r.Take(mv.received[i], chunk)
				mv.received[i] += len(chunk)
				recycleChunk(chunk)
			}
			some = true
		}
		all = all && mv.received[i] == len(r.Into)
	}
	return some, all, nil
}

// next returns how many bytes have landed in r after the first done, or else the
// next chunk. If there is neither, it lets later bytes land there.
func (mv *mover) next(r *moves.Receive, done int) (landed int, chunk []byte, credit int) {
	mv.box.mu.Lock()
	defer mv.box.mu.Unlock()
	s := mv.box.stream(r.From.Rank)
	switch {
	case s.landed > 0:
		landed, s.landed = s.landed, 0
		s.posted = done+landed < len(r.Into)
	case s.chunks.Len() > 0:
		chunk, s.posted, s.direct = s.chunks.Pop(), false, nil
	case r.Verbatim() && !s.posted:
		s.posted, s.direct = true, r.Into[done:]
	}
	return landed, chunk, s.window.use(landed + len(chunk))
}

func (mv *mover) sendCredit(to moves.Peer, bytes int) {
	for ; bytes > 0; bytes -= maxCredit {
		if l := mv.mesh.linkTo(to.Rank); l != nil {
			header{creditFrame, min(bytes, maxCredit), mv.job.Rank, to.Serial}.put(mv.head[:])
			l.send(mv.head[:], nil)
		} else {
			mv.mesh.inboxes.find(to.Serial).credit(mv.job.Rank, min(bytes, maxCredit))
		}
	}
}
