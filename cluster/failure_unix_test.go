//go:build unix

package cluster_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/troupe-engine/troupe/cluster"
	ct "github.com/troupe-engine/troupe/cluster/internal/clustertest"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

// shortLimit is short for the tests' sake, and long enough for a busy machine.
// The membership's own tests hold it to the limit exactly.
const shortLimit = 2 * time.Second

func impatient(c *cluster.Config) { c.HeartbeatLimit = shortLimit }

// patient shows that an outcome does not come from the heartbeats.
func patient(c *cluster.Config) { c.HeartbeatLimit = time.Hour }

func over(transport cluster.Transport, edit func(*cluster.Config)) func(*cluster.Config) {
	return func(c *cluster.Config) {
		if c.Transport = transport; edit != nil {
			edit(c)
		}
	}
}

func TestEverySurvivorHearsOfAKilledProcess(t *testing.T) { eachTransport(t, killOneProcess) }

func killOneProcess(t *testing.T, transport cluster.Transport) {
	for name, contact := range map[string]bool{"in a loop": true, "before first contact": false} {
		t.Run(name, func(t *testing.T) {
			p := ct.StartAll(t, ct.Configs(t, 4, over(transport, patient)))
			survivors := []*ct.Process{p[0], p[1], p[3]}
			if contact {
				ct.Do(ct.Sum, p...)
				ct.Tell(ct.Loop, p...)
			}
			killed := time.Now()
			p[2].Kill()
			if !contact {
				ct.Tell(ct.Loop, survivors...)
			}
			ct.ExpectLost(2, killed, time.Second, survivors...)
			for i, r := range ct.Do(ct.Regroup, survivors...) {
				if r.Rank != i || !slices.Equal(r.Previous, []int{0, 1, 3}) {
					t.Errorf("survivor %d reports %+v", i, r)
				}
			}
			ct.Do(ct.Sum, survivors...)
		})
	}
}

func TestAFrozenProcessIsLostAndLearnsThatItIsOut(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	eachTransportAtOnce(t, freezeOneProcess)
}

func freezeOneProcess(t *testing.T, transport cluster.Transport) {
	p := ct.StartAll(t, ct.Configs(t, 4, over(transport, impatient)))
	survivors := []*ct.Process{p[0], p[1], p[3]}
	ct.Do(ct.Sum, p...)
	ct.Tell(ct.Loop, p...)
	thaw := p[2].Freeze()
	ct.ExpectLost(2, time.Now(), 2*shortLimit, survivors...)
	ct.Do(ct.Regroup, survivors...)

	thaw()
	if r := p[2].Next(); !r.PeerLost {
		t.Errorf("its loop ended with %q", r.Err)
	}
	for _, command := range []ct.Command{ct.Regroup, ct.Sum} {
		ct.Tell(command, p[2])
		if r := p[2].Next(); !r.Expelled {
			t.Errorf("its %s ended with %q", command, r.Err)
		}
	}
	ct.Do(ct.Sum, survivors...)
}

func TestTheLossOfRankZeroIsAClearError(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	for name, lose := range map[string]func(*ct.Process) time.Duration{
		"killed": func(p *ct.Process) time.Duration { p.Kill(); return time.Second },
		"frozen": func(p *ct.Process) time.Duration { p.Freeze(); return 2 * shortLimit },
	} {
		t.Run(name, func(t *testing.T) {
			p := ct.StartAll(t, ct.Configs(t, 3, impatient))
			ct.Do(ct.Sum, p...)
			ct.Tell(ct.Loop, p...)
			ct.ExpectLost(0, time.Now(), lose(p[0]), p[1:]...)
			ct.Tell(ct.Regroup, p[1])
			if r := p[1].Next(); !r.PeerLost || !strings.Contains(r.Err, "process 0 at") {
				t.Errorf("Regroup ended with %q", r.Err)
			}
		})
	}
}

func TestAProcessRestartedOnItsOldPortIsANewcomer(t *testing.T) {
	configs := ct.Configs(t, 3, patient)
	configs[1].Listen, configs[0].MinSize = ct.FreeAddr(t), 3
	p := ct.StartAll(t, configs)
	p[1].Kill()
	again := ct.Start(t, configs[1])

	// The first contact is made now, and may find the successor on that port.
	ct.Tell(ct.Sum, p[0], p[2])
	ct.ExpectLost(1, time.Now(), ct.Patience, p[0], p[2])
	ct.Do(ct.Regroup, p[0], p[2])
	if r := ct.Succeed(again)[0]; r.Rank != 2 || r.Survivors != 2 || !slices.Equal(r.Previous, []int{0, 2, -1}) {
		t.Errorf("the restarted process reports %+v", r)
	}
	ct.Do(ct.Sum, p[0], p[2], again)
}

func TestCloseDoesNotWaitForAFrozenPeer(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	eachTransportAtOnce(t, closeBesideAFrozenPeer)
}

func closeBesideAFrozenPeer(t *testing.T, transport cluster.Transport) {
	for frozen := range 2 {
		p := ct.StartAll(t, ct.Configs(t, 2, over(transport, nil)))
		ct.Do(ct.Sum, p...)
		thaw := p[frozen].Freeze()
		began := time.Now()
		if took := ct.Do(ct.Close, p[1-frozen])[0].At.Sub(began); took > 2*time.Second {
			t.Errorf("with rank %d frozen, Close took %v", frozen, took)
		}
		thaw()
	}
}

func TestManyProcessesJoinAndSum(t *testing.T) {
	testenv.Slow(t)
	size := testenv.Size(32, 7)
	p := ct.StartAll(t, ct.Configs(t, size, nil))
	for range 3 {
		for i, r := range ct.Do(ct.Sum, p...) {
			if r.Rank != i || r.Size != size {
				t.Errorf("process %d is rank %d of %d", i, r.Rank, r.Size)
			}
		}
	}
}
