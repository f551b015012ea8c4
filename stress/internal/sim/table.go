package sim

import (
	"github.com/troupe-engine/troupe/internal/membership"
	"github.com/troupe-engine/troupe/internal/rounds/round"
	"github.com/troupe-engine/troupe/stress/internal/trial"
)

func simulateTable(t *trial.Trial) {
	s := newSim(t)
	s.foundTable()
	if t.OneIn(8) {
		t.Injected(1)
		s.host().after(s.upTo(20*s.latency), s.host().close)
	}
	s.run()
}

// foundTable starts a group that lies in one process.
func (s *sim) foundTable() {
	s.patient = true
	p := s.addProcess(0, 1, s.Replicas)
	n := s.beginGeneration(&membership.View{Generation: 1, Places: []membership.Place{{ID: p.ID, Local: p.Local}}}).nodes[0]
	p.node, n.machine, n.root = n, round.NewTable(n, s.limits), round.NewScope(p.Local)
	n.start()
}

// Commit is for a round.Table, which moves no data. Its values are right if the
// right calls meet.
func (n *node) Commit(calls []*round.Call, _ *round.Call) {
	st := calls[0].Owner.(*call).step
	if st.round != nil && st.quorum == 0 && len(calls) != len(st.round.Ranks()) {
		n.Failf("%v was committed with %d calls", st, len(calls))
	}
	for _, c := range calls {
		if other := c.Owner.(*call).step; other != st {
			n.Failf("%v met a call that rank %d made for %v", st, c.Rank, other)
		}
		n.Finish(c, nil)
	}
}
