package collectives

import (
	"testing"

	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/rounds/moves"
	"github.com/troupe-engine/troupe/internal/rounds/round"
)

func TestLargeSharesAreAlignedAndCoverTheWhole(t *testing.T) {
	const n, seats = 100_003, 8
	covered := 0
	for seat := range seats {
		s := share(n, seat, seats)
		if covered += s.hi - s.lo; s.lo%moves.Alignment != 0 || s.hi-s.lo > n/seats+2*moves.Alignment {
			t.Errorf("seat %d has %v", seat, s)
		}
	}
	if covered != n {
		t.Errorf("the shares have %d elements of %d", covered, n)
	}
}

// stageCounter is Pipes that move nothing.
type stageCounter struct {
	moves.Pipes
	stages int
}

func (c *stageCounter) Do(*moves.Stage) error {
	c.stages++
	return nil
}

// Each stage waits for the one before it, and so costs half a round trip.
func TestOneSeatWithALongLinkSavesAllSeatsTheirStages(t *testing.T) {
	buffer := make([]byte, 32<<20)
	for _, c := range []struct{ seats, segments, stages int }{{2, 0, 64}, {2, 32, 2}, {4, 0, 128}, {4, 32, 4}} {
		call := &round.Call{Desc: round.Desc{Elem: elem.Float32, Op: elem.Sum, Len: len(buffer) / 4}}
		call.Src, call.Dst = buffer, buffer
		j := &moves.Job{Call: call, Stages: allReduceMoves.Stages, Ranks: make([]int, c.seats), Records: make([]moves.Record, c.seats)}
		j.Records[1].Segments = c.segments
		var pipes stageCounter
		if err := j.Run(&pipes); err != nil || pipes.stages != c.stages {
			t.Errorf("%+v: got %d stages, %v", c, pipes.stages, err)
		}
	}
}
