package netround

import (
	"math/rand/v2"
	"testing"

	"github.com/cockroachdb/datadriven"

	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/rounds/round"
)

func TestRanksLearnWhoCameLast(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for trial := range 600 {
		size, quorum := 1+trial%12, trial >= 300
		c := &scriptWorld{t: t, line: &datadriven.TestData{}}
		c.form(size, 1)
		order, calls := random.Perm(size), make([]round.Call, size)
		for _, rank := range order {
			calls[rank] = round.Call{Desc: round.Desc{Kind: round.Barrier}, Scope: c.machines[rank].Root(), Rank: rank, Last: size}
			if quorum {
				calls[rank].Desc = round.Desc{Kind: round.Gather, Elem: elem.Int32, Quorum: 1}
			}
			c.machines[rank].Arrive(&calls[rank])
			c.deliver(-1, -1)
		}
		for rank := range calls {
			if job := c.jobs[&calls[rank]]; job != nil {
				c.machines[rank].Moved(job, nil)
			}
			want := order[size-1]
			if quorum && rank != 0 {
				want = round.Nobody
			}
			if got := calls[rank].Last; got != want {
				t.Fatalf("%v: the ranks came in the order %v, and rank %d says that %d was last", calls[rank].Desc, order, rank, got)
			}
		}
	}
}
