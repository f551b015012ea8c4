package round

import (
	"fmt"
	"testing"

	"go.uber.org/goleak"

	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.Cleanup(testenv.Exit)) }

// A fate is what a table has decided about one call. It is the call's Owner.
type fate struct {
	ended   int // how many times
	failure *Failure
	with    []*Call // those it was committed with
}

func fateOf(c *Call) *fate { return c.Owner.(*fate) }

// fates is the Effects that fills them in.
type fates struct{ released int }

func (*fates) Finish(c *Call, f *Failure) {
	fateOf(c).ended++
	fateOf(c).failure = f
}

func (*fates) Commit(calls []*Call, _ *Call) {
	kept := append([]*Call(nil), calls...)
	for _, c := range calls {
		fateOf(c).ended++
		fateOf(c).with = kept
	}
}

func (*fates) Interrupt(any, error)  {}
func (*fates) FellBehind(int, error) {}
func (f *fates) Release(any)         { f.released++ }

// holdings counts what a table and one of its scopes keep in memory.
type holdings struct{ open, waiting, timed, opened, series, unattended int }

func held(t *Table, s *Scope) holdings {
	t.seatHeld()
	h := holdings{open: len(t.open), waiting: t.pending, timed: t.timed, opened: len(t.openedScopes()), unattended: s.unattended.Len()}
	for _, l := range s.allSeries() {
		if l.id.Class != Resyncs || l.rounds.Len() > 0 { // the count of resyncs is kept for good
			h.series++
		}
	}
	return h
}

func (h holdings) String() string {
	return fmt.Sprintf("%d open rounds, %d waiting calls (%d timed), %d opened scopes; the scope has %d series and %d unattended rounds",
		h.open, h.waiting, h.timed, h.opened, h.series, h.unattended)
}
