package mesh

import (
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/rounds/board"
	"github.com/troupe-engine/troupe/internal/rounds/moves"
)

// Await is the wait of a job that uses boards. It polls their counters, and then sleeps
// until the seat that it waits for wakes it.
func (mv *mover) Await(bytes int) error {
	boards, signal, p := mv.job.Boards, &mv.box.signal, &mv.mesh.poller
	ready := func() bool { return boards.Awaited() == board.Nobody || signal.Posted() }
	for range p.spins.Load() {
		if ready() {
			break
		}
	}
	for {
		signal.Take() // first, so that whatever happens later ends the wait
		switch {
		case mv.box.halted.Load():
			return errHalted
		case boards.Awaited() == board.Nobody:
			return nil
		case mv.ctx.Err() != nil:
			return errs.FromContext(mv.ctx)
		case p.poll(mv.ctx, bytes, ready, func() {}):
			continue
		}
		if seat := boards.Awaited(); seat != board.Nobody {
			if err := mv.sleepFor(seat); err != nil {
				return err
			}
		}
	}
}

// sleepFor returns at once if the seat has posted since the caller looked.
func (mv *mover) sleepFor(seat int) error {
	boards := mv.job.Boards
	var silent *error
	if l := mv.mesh.linkTo(mv.job.Ranks[seat]); l != nil {
		silent = l.silent.Load()
	}
	boards.SleepFor(seat)
	defer boards.SleepFor(board.Nobody)
	switch {
	case boards.Awaited() != seat:
	case silent != nil:
		return &moves.PeerError{Rank: mv.job.Ranks[seat], Err: *silent}
	default:
		mv.mesh.poller.sleeping(true)
		mv.box.signal.Park(mv.ctx.Done())
		mv.mesh.poller.sleeping(false)
	}
	return nil
}

// Wake gives no credit, which wakes the seat's job like any other.
func (mv *mover) Wake(seat int) {
	to := mv.job.Peer(seat)
	if l := mv.mesh.linkTo(to.Rank); l != nil {
		l.signal(header{creditFrame, 0, mv.job.Rank, to.Serial})
	} else {
		mv.mesh.inboxes.find(to.Serial).credit(mv.job.Rank, 0)
	}
}
