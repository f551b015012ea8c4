package procs

import (
	"slices"
	"time"

	"github.com/troupe-engine/troupe/cluster"
	"github.com/troupe-engine/troupe/internal/testkit/slowlink"
	"github.com/troupe-engine/troupe/stress/internal/trial"
)

// Scenarios lists the scenarios, for jobs of size processes, at least 2.
func Scenarios(size int) []trial.Scenario {
	var all []trial.Scenario
	add := func(name, about string, steps ...func(*job)) {
		tally := &tally{scenario: name}
		all = append(all, trial.Scenario{Name: name, About: about, Run: func(t *trial.Trial) {
			j := newJob(t, size, tally)
			for _, step := range steps {
				step(j)
			}
			j.finish()
		}})
	}
	add("procs-kill", "processes are killed and restarted, and the rest regroup", killAndRestart)
	add("procs-change", "processes join and close while the job runs", growAndShrink)
	add("procs-cut", "connections between live processes are cut", cutConnections)
	add("procs-shm-kill", "processes are killed during large rounds in shared memory", inSharedMemory, killAndRestart)
	add("procs-actors", "every process calls a mesh of actors, while handlers panic and processes are killed and replaced", killAmongActors)
	add("procs-rolling", "a rolling job answers requests, while shards join, drain and are killed", rollUnderLoad)
	if canFreeze {
		add("procs-bulk", "large rounds over TCP, while processes stop reading for a while and are killed", overTCP, stallAndKill)
		add("procs-freeze", "processes are frozen past their lease, thawed and let in again", freezeAndThaw)
		add("procs-shm-freeze", "processes are frozen during large rounds in shared memory", inSharedMemory, freezeAndThaw)
		all[len(all)-1].Slow = true
	}
	return all
}

// inSharedMemory often gives all processes the same number of ranks, which then share a pass.
func inSharedMemory(j *job) {
	b := &j.template
	b.Large, b.Config.Transport, b.Config.Local = true, cluster.TransportAuto, trial.Pick(j.Dice, 0, 1, 2)
}

func overTCP(j *job) {
	inSharedMemory(j)
	j.template.Config.Transport = cluster.TransportTCP
}

// stallAndKill freezes processes for much less than their lease, which must lose nobody.
func stallAndKill(j *job) {
	j.found()
	j.stallBriefly(25)
	j.replaceOne()
}

// stallBriefly prefers the process that the others can go on without.
func (j *job) stallBriefly(times int) {
	for range times {
		victims := j.live()
		if i := slices.IndexFunc(victims, func(p *process) bool { return p.Config.Rank == leftOut }); i >= 0 && j.OneIn(2) {
			victims = victims[i : i+1]
		}
		thaw := j.freeze(trial.Pick(j.Dice, victims...))
		j.pause(3 * briefLimit)
		thaw()
		j.pause(briefLimit)
	}
}

func killAndRestart(j *job) {
	j.found()
	for range 3 {
		j.replaceOne()
	}
}

func (j *job) replaceOne() {
	victim, before := j.guest(), j.generation
	j.kill(victim)
	if j.OneIn(2) { // otherwise its successor races the survivors' Regroup
		j.settle(before)
		if first := victim.rank; !j.blamed[[2]int{before, first}] && !j.blamed[[2]int{before, first + victim.Config.Local - 1}] {
			j.Failf("rank %d was killed, and no survivor blamed it: %v", victim.rank, j.blamed)
		}
	}
	j.awaitExit(victim)
	j.start(j.brief(victim.Config.Rank))
	j.settle(before)
}

// growAndShrink excuses no loss while the job grows: regrouping to let a
// newcomer in must fail no round.
func growAndShrink(j *job) {
	j.found()
	for i := range 2 {
		before := j.generation
		j.Injected(1)
		j.start(j.brief(j.template.Config.Size + i))
		j.settle(before)

		leaver, before := j.guest(), j.generation
		j.inject("close", leaver)
		leaver.dismiss()
		j.settle(before)
	}
}

func freezeAndThaw(j *job) {
	// With a limit this short, a busy machine can lose a process that nobody froze.
	j.template.Config.HeartbeatLimit, j.template.Tolerant, j.lossy = 1500*time.Millisecond, true, true
	j.found()

	if j.template.Large {
		j.stallBriefly(120)
	}
	thaw := j.freeze(j.guest())
	j.pause(300 * time.Millisecond)
	thaw()
	j.settle(0)

	before := j.generation
	thaw = j.freeze(j.guest())
	j.settle(before)
	thaw()
	j.settle(before)
}

// cutConnections puts a relay before each guest, and one between it and the keeper.
func cutConnections(j *job) {
	j.template.Config.Transport = cluster.TransportTCP // shared memory would pass the relays by
	var relays []*slowlink.Relay
	for rank := range j.template.Config.Size {
		b := j.brief(rank)
		if c := &b.Config; rank > 0 {
			c.Listen = trial.FreeAddr()
			toGuest, toKeeper := j.Relay(slowlink.Link{}, c.Listen), j.Relay(slowlink.Link{}, c.Addr)
			c.Advertise, c.Addr, relays = toGuest.Addr(), toKeeper.Addr(), append(relays, toGuest, toKeeper)
		}
		j.start(b)
	}
	j.settle(0)
	j.lossy = true // a connection that is seldom used may be missed only later
	for range 3 {
		for before := j.generation; j.generation == before; j.settle(0) { // a relay may carry nothing that matters
			cut := trial.Pick(j.Dice, relays...).Cut()
			j.log("cut %d connections", cut)
			j.Injected(cut)
		}
	}
}
