package netround

import (
	"slices"

	"github.com/troupe-engine/troupe/internal/rounds/board"
	"github.com/troupe-engine/troupe/internal/rounds/moves"
)

// defaultBoardsFrom is where the meetings that boards need cost less than the copies
// that inline data does.
const defaultBoardsFrom = 4<<10 + 1

// takeBoard gives the call a board, if its data is for shared memory and one is free.
func (x *exchange) takeBoard() {
	s, c := x.series.scope, x.call
	// Without a Len, another rank's data may be large though this one's is small.
	if !x.layout.boards || x.collective.Shared == nil || c.Quorum > 0 || c.Len > 0 && !x.isLarge() {
		return
	}
	mapped := true
	for _, rank := range x.seats {
		mapped = s.world.Boards(rank).Boards() > 0 && mapped // asking for all, so that all come
	}
	if mapped {
		x.board = s.boards.Take(s.world.Boards(s.rank), x.serial, func(rank int) bool { return s.silent[rank] != nil })
	}
}

func (x *exchange) isLarge() bool {
	return max(x.call.Len*x.call.Elem.Size(), len(x.call.Src)) >= x.series.scope.BoardsFrom
}

// moveData follows the commit of a round whose data was not inline.
func (x *exchange) moveData(records []moves.Record) {
	switch {
	case x.passesWhole():
		x.joinBlock(len(x.seats), records)
	case x.collective.ReducesWhole && x.layout.perProcess > 1:
		x.joinBlock(x.layout.perProcess, records)
	default:
		x.start(x.collectiveJob(records, 1))
	}
}

func (x *exchange) newJob(stages func(*moves.Job), records []moves.Record) *moves.Job {
	return &moves.Job{
		Call: x.call, Stages: stages, Rank: x.seats[x.seat], Serial: x.serial, Seat: x.seat, Ranks: x.seats, Records: records,
		PerHost: x.layout.perHost,
	}
}

// collectiveJob returns the job of this seat and of every stride-th seat from it.
func (x *exchange) collectiveJob(records []moves.Record, stride int) *moves.Job {
	j := x.newJob(x.collective.Stages, records)
	if stride > 1 {
		j.Seat, j.PerHost, j.Ranks, j.Records = x.seat/stride, j.PerHost/stride, nil, nil
		for seat := x.seat % stride; seat < len(x.seats); seat += stride {
			j.Ranks, j.Records = append(j.Ranks, x.seats[seat]), append(j.Records, records[seat])
		}
	}
	if x.board == 0 || j.Seats() > board.MaxSeats {
		return j
	}
	meeting := board.NewMeeting(j.Seat, j.Seats())
	for seat, rank := range j.Ranks {
		if !meeting.Add(rank, j.Records[seat].Serial, x.series.scope.world.Boards(rank), j.Records[seat].Board) {
			return j // as all the others do
		}
	}
	j.Boards, j.Stages = meeting, x.collective.Shared
	return j
}

// leaveExchange ends what belongs to the exchange, before data moves. A cancel's timer goes
// on, since the job may have no context, or the call may wait for its block or its vote.
func (x *exchange) leaveExchange(next phase) {
	x.phase, x.heard = next, slices.DeleteFunc(x.heard, func(m *Message) bool { return m.kind == offerMessage })
}

// start hands the call's buffers to a job.
func (x *exchange) start(j *moves.Job) {
	x.leaveExchange(moving)
	x.series.scope.world.Move(j)
}

func (x *exchange) moved(j *moves.Job, err error) {
	if err == nil {
		x.meeting = j.Boards
	} else {
		x.failAll(x.jobFailure(err))
	}
	if x.block != nil {
		x.block.jobEnded()
	} else {
		x.afterJob()
	}
}

// afterJob follows the last use of the call's buffers.
func (x *exchange) afterJob() {
	if x.phase = describing; x.failure != nil {
		x.finish(x.failure)
	} else {
		x.delivered()
	}
}
