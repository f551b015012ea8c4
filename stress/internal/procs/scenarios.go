package procs

import (
	"time"

	"github.com/troupe-engine/troupe/stress/internal/trial"
)

// Scenarios lists the scenarios, for jobs of size processes, at least 2.
func Scenarios(size int) []trial.Scenario {
	with := func(run func(*job)) func(*trial.Trial) {
		return func(t *trial.Trial) {
			j := newJob(t, size)
			run(j)
			j.finish()
		}
	}
	all := []trial.Scenario{
		{Name: "procs-kill", About: "processes are killed and restarted, and the rest regroup", Run: with(killAndRestart)},
		{Name: "procs-change", About: "processes join and close while the job runs", Run: with(growAndShrink)},
		{Name: "procs-cut", About: "connections between live processes are cut", Run: with(cutConnections)},
	}
	if canFreeze {
		all = append(all, trial.Scenario{Name: "procs-freeze", About: "processes are frozen past their lease, thawed and let in again", Run: with(freezeAndThaw)})
	}
	return all
}

func killAndRestart(j *job) {
	j.found()
	for range 3 {
		victim, before := j.guest(), j.generation
		j.inject("kill", victim)
		victim.kill()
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

	victim := j.guest()
	j.inject("freeze briefly", victim)
	j.OK(freeze(victim.cmd.Process), "freezing")
	time.Sleep(time.Duration(j.IntN(300)) * time.Millisecond)
	j.OK(thaw(victim.cmd.Process), "thawing")
	j.settle(0)

	victim, before := j.guest(), j.generation
	j.inject("freeze", victim)
	j.OK(freeze(victim.cmd.Process), "freezing")
	victim.state = frozen
	j.settle(before)
	j.OK(thaw(victim.cmd.Process), "thawing")
	victim.state = running
	j.settle(before)
}

// cutConnections puts a relay before each guest, and one between it and the keeper.
func cutConnections(j *job) {
	var relays []*relay
	for rank := range j.template.Config.Size {
		b := j.brief(rank)
		if c := &b.Config; rank > 0 {
			c.Listen = freeAddr()
			toGuest, toKeeper := newRelay(j.Trial, c.Listen), newRelay(j.Trial, c.Addr)
			c.Advertise, c.Addr, relays = toGuest.addr(), toKeeper.addr(), append(relays, toGuest, toKeeper)
		}
		j.start(b)
	}
	j.settle(0)
	j.lossy = true // a connection that is seldom used may be missed only later
	for range 3 {
		for before := j.generation; j.generation == before; j.settle(0) { // a relay may carry nothing that matters
			cut := trial.Pick(j.Dice, relays...).cut()
			j.log("cut %d connections", cut)
			j.Injected(cut)
		}
	}
}
