package netround

import (
	"strings"
	"testing"

	"github.com/cockroachdb/datadriven"

	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/rounds/round"
)

// Among three ranks, rank 1 takes over the summary that rank 0 sends it last.
func TestInlineDataIsRefusedInACollectiveThatHasNone(t *testing.T) {
	w := &scriptWorld{t: t, line: &datadriven.TestData{}}
	w.form(3, 1)
	for rank, m := range w.machines {
		m.Arrive(&round.Call{Desc: round.Desc{Kind: round.Scan, Elem: elem.Int32, Op: elem.Sum}, Scope: m.Root(), Rank: rank, Owner: "scan"})
	}
	w.deliver(-1, 0)
	for _, m := range w.inFlight {
		m.inline = m.To == 1
	}
	w.deliver(0, 1)
	if got := strings.Join(w.output, ""); !strings.Contains(got, "scan: another rank sent data that does not fit the round") {
		t.Errorf("rank 1 did not fail the round:\n%s", got)
	}
}
