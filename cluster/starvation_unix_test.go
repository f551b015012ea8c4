//go:build unix

package cluster_test

import (
	"strings"
	"testing"
	"time"

	"github.com/troupe-engine/troupe/cluster"
	ct "github.com/troupe-engine/troupe/cluster/internal/clustertest"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

func TestAKeeperThatDidNotRunBlamesItself(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	for name, stall := range map[string]func(*ct.Process) (resume func()){
		"frozen":  func(p *ct.Process) func() { ct.Tell(ct.Loss, p); return p.Freeze() },
		"starved": func(p *ct.Process) func() { ct.Tell(ct.Starve, p); return func() {} },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			configs := ct.Configs(t, 2, impatient)
			keeper := ct.Start(t, configs[0])
			idle := joined(t, startJoin(t, configs[1]))
			ct.Succeed(keeper)
			resume := stall(keeper)
			wantError(t, nextEvent(t, idle, cluster.EventOut, 1).Err, cluster.ErrExpelled, "process 0 at")
			idle.Close()
			resume()
			if r := keeper.Next(); !strings.HasPrefix(r.Err, "process 0 at") || !strings.Contains(r.Err, "was starved") {
				t.Errorf("the cause of the loss is %q", r.Err)
			}
			ct.Tell(ct.Sum, keeper)
			if r := keeper.Next(); !r.PeerLost || r.Blamed == 1 || !strings.Contains(r.Err, "was starved") {
				t.Errorf("a round blames rank %d: %s", r.Blamed, r.Err)
			}
		})
	}
}

func TestAStarvedMemberDoesNotBlameTheKeeper(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	p := ct.StartAll(t, ct.Configs(t, 2, impatient))
	ct.Tell(ct.Starve, p[1])
	if r := p[1].Next(); !r.PeerLost || strings.Contains(r.Err, "no answer from") {
		t.Errorf("it ended with %q", r.Err)
	}
}

func TestAJobThatIsSuspendedAsAWholeGoesOn(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	const limit = 2 * shortLimit
	p := ct.StartAll(t, ct.Configs(t, 3, func(c *cluster.Config) { c.HeartbeatLimit = limit }))
	ct.Do(ct.Sum, p...)
	var thaws []func()
	for i := range p {
		thaws = append(thaws, p[len(p)-1-i].Freeze())
	}
	ct.Tell(ct.Sum, p...) // so that each starts a round as it wakes
	time.Sleep(limit)     // the suspension itself
	for _, thaw := range thaws {
		thaw()
	}
	ct.Succeed(p...)
	ct.Do(ct.Sum, p...)
}

func TestAFirstRoundWaitsForAFrozenPeerAsLongAsTheHeartbeatsDo(t *testing.T) {
	testenv.NotQuick(t)
	t.Parallel()
	p := ct.StartAll(t, ct.Configs(t, 2, func(c *cluster.Config) { c.HeartbeatLimit = ct.Patience }))
	thaw := p[1].Freeze()
	ct.Tell(ct.Sum, p...)
	time.Sleep(ct.LongFreeze)
	thaw()
	ct.Succeed(p...)
}
