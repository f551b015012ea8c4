package collectives_test

import (
	"testing"

	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/rounds/moves"
	"github.com/troupe-engine/troupe/internal/rounds/round"
	"github.com/troupe-engine/troupe/internal/wiring/seal"
)

// stageLog is Pipes that move nothing, and keep where each stage would first receive.
type stageLog struct {
	moves.Pipes
	into [][]byte
}

func (l *stageLog) Do(s *moves.Stage) error {
	l.into = append(l.into, s.Receives[0].Into)
	return nil
}

// stagesOf runs a seat's part in a float32 all-reduce in place, for which seat 1 asks for so many segments at once.
func stagesOf(t *testing.T, buffer []byte, seat, seats, segments int) [][]byte {
	call := &round.Call{Desc: round.Desc{Elem: elem.Float32, Op: elem.Sum, Len: len(buffer) / 4}}
	call.Src, call.Dst = buffer, buffer
	stages := collectives.Internal(seal.Key{}).Collective(round.AllReduce).Stages
	j := &moves.Job{Call: call, Stages: stages, Seat: seat, Ranks: make([]int, seats), Records: make([]moves.Record, seats)}
	j.Records[1].Segments = segments
	var log stageLog
	if err := j.Run(&log); err != nil {
		t.Fatal(err)
	}
	return log.into
}

func TestLargeSharesAreAlignedAndCoverTheWhole(t *testing.T) {
	const n, seats, halvings = 100_003, 8, 3
	buffer, covered := make([]byte, 4*n), 0
	for seat := range seats {
		share := stagesOf(t, buffer, seat, seats, 0)[halvings-1]
		first, length := (cap(buffer)-cap(share))/4, len(share)/4
		if covered += length; first%moves.Alignment != 0 || length > n/seats+2*moves.Alignment {
			t.Errorf("seat %d has %d elements from %d on", seat, length, first)
		}
	}
	if covered != n {
		t.Errorf("the shares have %d elements of %d", covered, n)
	}
}

// Each stage waits for the one before it, and so costs half a round trip.
func TestOneSeatWithALongLinkSavesAllSeatsTheirStages(t *testing.T) {
	buffer := make([]byte, 32<<20)
	for _, c := range []struct{ seats, segments, stages int }{{2, 0, 64}, {2, 32, 2}, {4, 0, 128}, {4, 32, 4}} {
		if got := len(stagesOf(t, buffer, 0, c.seats, c.segments)); got != c.stages {
			t.Errorf("%+v: got %d stages", c, got)
		}
	}
}
