package netround

import (
	"slices"

	"github.com/troupe-engine/troupe/internal/rounds/moves"
	"github.com/troupe-engine/troupe/internal/rounds/round"
)

// A block is calls of this process, in consecutive seats of one round, that share the
// work on their buffers. None starts until all have committed. None ends until all
// their jobs have, since each job uses the others' buffers.
type block struct {
	key     uint64
	members []*exchange // nil where one has not committed, or has failed before the start
	joined  int
	running int // jobs
}

// passesWhole reports whether the round's data moves as it would in a group of one process.
func (x *exchange) passesWhole() bool {
	return x.layout.oneProcess && x.collective.MovesData() && !x.call.Atomic && x.call.Quorum == 0
}

func (x *exchange) joinBlock(size int, records []moves.Record) {
	s, key := x.series.scope, records[x.seat-x.seat%size].Serial
	b := s.blocks[key]
	if b == nil {
		b = &block{key: key, members: make([]*exchange, size)}
		s.blocks[key] = b
	}
	x.leaveExchange(gathering)
	x.block, b.members[x.seat%size] = b, x
	if b.joined++; b.joined < size {
		return
	}
	delete(s.blocks, key)
	if x.passesWhole() {
		b.pass()
	} else {
		b.startJobs(records)
	}
}

// leaveBlock follows the end of a call. If its block has not started, it never will:
// the other members hear of the failure as they would without it.
func (x *exchange) leaveBlock() {
	b, s := x.block, x.series.scope
	if x.block = nil; b != nil && s.blocks[b.key] == b {
		b.members[x.seat%len(b.members)] = nil
		if b.joined--; b.joined == 0 {
			delete(s.blocks, b.key)
		}
	}
}

func (b *block) pass() {
	first := b.members[0]
	world, collective, last := first.series.scope.world, first.collective, first.last
	calls := make([]*round.Call, len(b.members))
	for seat, x := range b.members {
		calls[seat] = x.detach()
	}
	world.Pass(collective, calls, calls[last])
}

func (b *block) startJobs(records []moves.Record) {
	data := new(moves.Block)
	for _, x := range b.members {
		data.Srcs, data.Dsts = append(data.Srcs, x.call.Src), append(data.Dsts, x.call.Dst)
	}
	b.running = len(b.members)
	for i, x := range b.members {
		j := x.collectiveJob(records, len(b.members))
		across := j.Stages
		j.Stages = func(j *moves.Job) { data.Reduce(j, i, across) }
		x.start(j)
	}
}

// jobEnded ends the calls after the last job. If any has failed, a share of every
// result may be missing.
func (b *block) jobEnded() {
	if b.running--; b.running > 0 {
		return
	}
	var failure *round.Failure
	if i := slices.IndexFunc(b.members, func(x *exchange) bool { return x.failure != nil }); i >= 0 {
		failure = b.members[i].failure
	}
	for _, x := range b.members {
		if x.failure == nil {
			x.failure = failure
		}
		x.afterJob()
	}
}
