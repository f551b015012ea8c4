package collectives

import (
	"testing"

	"github.com/troupe-engine/troupe/internal/rounds/moves"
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
