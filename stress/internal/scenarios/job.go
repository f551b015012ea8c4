package scenarios

import (
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/troupe-engine/troupe/cluster"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/observe/snapshot"
	"github.com/troupe-engine/troupe/internal/testkit/slowlink"
	"github.com/troupe-engine/troupe/stress/internal/trial"
)

// A job has engines in place of processes. They use real sockets and shared memory, and the
// race detector sees both ends.
type job struct {
	*trial.Trial
	config    cluster.Config // what all have in common
	processes []*process
}

// A process is one of a job's engines.
type process struct {
	*stage
	config cluster.Config
	node   *cluster.Node
	relay  *slowlink.Relay // before its port, or nil
}

// newJob has no process yet. Its heartbeats are so rare that a busy machine loses nobody, and
// that none of them can make up for a lost wake-up.
func newJob(t *trial.Trial) *job {
	return &job{Trial: t, config: cluster.Config{Addr: trial.FreeAddr(), Secret: rand.Text(), Plaintext: t.OneIn(2), HeartbeatLimit: time.Hour}}
}

// add returns a process that has yet to join.
func (j *job) add(local int, transport cluster.Transport) *process {
	p := &process{stage: newStageOf(j.Trial, local), config: j.config}
	p.networked = true
	p.config.Rank, p.config.Local, p.config.Transport = len(j.processes), local, transport
	j.processes = append(j.processes, p)
	return p
}

func (j *job) anyTransport() cluster.Transport {
	return trial.Pick(j.Dice, cluster.TransportAuto, cluster.TransportAuto, cluster.TransportTCP)
}

// addAlike adds n processes with the same number of ranks and the same transport.
func (j *job) addAlike(n, local int, transport cluster.Transport) {
	for range n {
		j.add(local, transport)
	}
}

// addAnyLayout draws how the ranks lie in processes and on hosts, which decides how a round
// moves its data. A process that shares no memory counts as a host of its own.
func (j *job) addAnyLayout() {
	switch n := j.Between(2, 4); j.IntN(5) {
	case 0:
		j.addAlike(n, 1, j.anyTransport())
	case 1, 2:
		j.addAlike(n, j.Between(1, 8/n), j.anyTransport())
	case 3: // two hosts with equally many ranks
		j.addAlike(n, 1, cluster.TransportAuto)
		j.add(n, cluster.TransportTCP)
	default:
		for range n {
			j.add(j.Between(1, 2), j.anyTransport())
		}
	}
}

// relayTo has the others reach p over a link. For process 0 that includes the keeper's messages.
func (j *job) relayTo(p *process, link slowlink.Link) {
	p.config.Listen = trial.FreeAddr()
	if p.relay = j.Relay(link, p.config.Listen); p.config.Rank > 0 {
		p.config.Advertise = p.relay.Addr()
		return
	}
	for _, other := range j.processes {
		other.config.Addr = p.relay.Addr()
	}
}

func (p *process) join(size int) (err error) {
	p.config.Size = size
	p.node, err = cluster.Join(p.Context(), p.engine, p.config)
	if err == nil {
		p.Cleanup(func() { p.node.Close() }) // before the relays go
	}
	return err
}

// tryToStart has the processes join.
func (j *job) tryToStart() error {
	failures := make([]error, len(j.processes))
	j.each(func(p *process, _ *trial.Dice) { failures[p.config.Rank] = p.join(len(j.processes)) })
	return errors.Join(failures...)
}

func (j *job) start() { must(j, j.tryToStart()) }

// each runs f for all the processes at once.
func (j *job) each(f func(p *process, d *trial.Dice)) {
	j.Each(len(j.processes), func(i int, d *trial.Dice) { f(j.processes[i], d) })
}

func (j *job) ranks() (ranks []*collectives.Rank) {
	for _, p := range j.processes {
		ranks = append(ranks, p.node.Ranks()...)
	}
	return ranks
}

// awaitNothingKept waits until no process keeps anything of the rounds that have ended. Each rank
// has one scope for good, the group's own.
func (j *job) awaitNothingKept() {
	keeps := func(g snapshot.Group) bool {
		return g.Unresponsive || len(g.Rounds)+g.Ahead+g.Boards > 0 || g.Scopes > g.Local
	}
	for _, p := range j.processes {
		j.Await(func() bool { return !slices.ContainsFunc(trial.Snapshot(p.engine).Groups, keeps) })
	}
}

// causedAnywhere is Trial.Caused for an error that may have crossed processes, and so has kept
// only the text of an injected fault.
func causedAnywhere(t *trial.Trial, err error, what string, causes ...error) bool {
	says := func(cause error) bool {
		return err != nil && cause != nil && strings.Contains(err.Error(), cause.Error())
	}
	return slices.ContainsFunc(causes, says) || t.Caused(err, what, causes...)
}
