package procs

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/troupe-engine/troupe/cluster"
	"github.com/troupe-engine/troupe/stress/internal/trial"
)

// steadyPlays is how many plays in a row show that a job has recovered.
const steadyPlays = 2

// A job is the children of one trial.
type job struct {
	*trial.Trial
	tally     *tally
	template  briefing
	processes []*process
	events    chan event
	verdicts  map[[2]int]report // by generation and step

	generation int // the latest that any process has played in
	// A peer may be lost only in these generations, or if lossy.
	disturbed map[int]bool
	lossy     bool
	blamed    map[[2]int]bool // by generation and rank
	hostless  bool
}

func newJob(t *trial.Trial, size int, tally *tally) *job {
	t.Figures = tally
	j := &job{Trial: t, tally: tally, events: make(chan event), verdicts: map[[2]int]report{}, disturbed: map[int]bool{}, blamed: map[[2]int]bool{}}
	j.template = briefing{Seed: t.Seed, Secret: rand.Text(), Config: cluster.Config{
		Size: size, Addr: trial.FreeAddr(), Plaintext: t.OneIn(2), Transport: trial.Pick(t.Dice, cluster.TransportAuto, cluster.TransportTCP),
		HeartbeatLimit: 30 * time.Second, // so that a busy machine loses nobody
	}}
	return j
}

func (j *job) brief(rank int) briefing {
	b := j.template
	b.Config.Rank, b.Config.Size = rank, max(rank+1, b.Config.Size)
	b.Config.Local, b.Cores = cmp.Or(b.Config.Local, trial.Pick(j.Dice, 1, 1, 2)), trial.Pick(j.Dice, 1, 2, 4)
	if !b.Large && j.OneIn(8) { // so that some jobs have links of both kinds
		b.Config.Transport = cluster.TransportTCP
	}
	return b
}

func (j *job) found() {
	for rank := range j.template.Config.Size {
		j.start(j.brief(rank))
	}
	j.settle(0)
}

func (j *job) log(format string, args ...any) {
	if j.Log != nil {
		fmt.Fprintln(j.Log, time.Now().Format("15:04:05.000"), fmt.Sprintf(format, args...))
	}
}

// inject counts a fault, which excuses losses in the present generation.
func (j *job) inject(what string, victim *process) {
	j.log("%s %v", what, victim)
	j.Injected(1)
	j.disturbed[j.generation] = true
}

func (j *job) live() []*process {
	return slices.DeleteFunc(slices.Clone(j.processes), func(p *process) bool { return p.state != running })
}

// guest picks a process other than the one that keeps the membership.
func (j *job) guest() *process { return trial.Pick(j.Dice, j.live()[1:]...) }

func (j *job) post(e event) {
	select {
	case j.events <- e:
	case <-j.Context().Done():
	}
}

// await handles events until done. If the trial fails first, it ends the scenario.
func (j *job) await(done func() bool) {
	for !done() {
		select {
		case e := <-j.events:
			j.handle(e)
		case <-j.Context().Done():
			runtime.Goexit()
		}
	}
	j.Advance()
}

// settle waits until the running processes, and no others, play together in a
// generation later than after.
func (j *job) settle(after int) {
	for _, p := range j.processes {
		p.plays = 0
	}
	j.await(func() bool {
		size := 0
		for _, p := range j.live() {
			size += p.Config.Local
		}
		return j.generation > after && !slices.ContainsFunc(j.live(), func(p *process) bool {
			return p.generation != j.generation || p.size != size || p.plays < steadyPlays
		})
	})
	j.log("generation %d is steady", j.generation)
	longest := 3 * time.Millisecond
	if j.template.Large {
		longest *= 10
	}
	j.pause(longest) // so that the next fault lands anywhere in a play
}

// pause handles events for a random time, so that no child waits to report.
func (j *job) pause(longest time.Duration) {
	for end := time.After(time.Duration(j.Int64N(int64(longest)))); ; {
		select {
		case e := <-j.events:
			j.handle(e)
		case <-end:
			return
		}
	}
}

func (j *job) kill(victim *process) {
	j.inject("kill", victim)
	j.tally.kills.Add(1)
	victim.kill()
}

// freeze excuses no loss, since a lease may well outlast it.
func (j *job) freeze(victim *process) (end func()) {
	j.log("freeze %v", victim)
	j.Injected(1)
	j.tally.freezes.Add(1)
	j.OK(freeze(victim.cmd.Process), "freezing")
	victim.state = frozen
	return func() {
		j.OK(thaw(victim.cmd.Process), "thawing")
		victim.state = running
	}
}

func (j *job) handle(e event) {
	p := e.from
	if e.Kind == lost || e.Kind == out {
		j.log("%v: %s: %s", p, e.Kind, e.Text)
	}
	switch {
	case e.exited:
		if p.state != killed && (p.state != dismissed || e.err != nil) {
			j.Failf("%v ended with %v:\n%s", p, e.err, &p.stderr)
		}
		p.state = exited
	case e.Kind == failed:
		j.Failf("%v: %s", p, e.Text)
	case e.Kind == played:
		if e.Generation != p.generation {
			p.plays = 0
		}
		p.generation, p.size, p.rank, p.plays = e.Generation, e.Size, e.Rank, p.plays+1
		if j.generation = max(j.generation, e.Generation); p.Config.Rank == 0 {
			j.Injected(e.Faults)
			if j.tally.rounds.Add(int64(e.Rounds)); e.Shared {
				j.tally.shared.Add(int64(e.Rounds))
			}
		}
	case e.Kind == decided:
		key := [2]int{e.Generation, e.Step}
		if other, known := j.verdicts[key]; known && other.Succeeded != e.Succeeded {
			j.Failf("an atomic round ended both ways:\n%s\n%s", other.Text, e.Text)
		}
		j.verdicts[key] = e.report
	case !j.lossy && !j.disturbed[e.Generation]:
		j.Failf("%v reports %q with no fault injected: %s", p, e.Kind, e.Text)
	case e.Kind == lost:
		j.blamed[[2]int{e.Generation, e.Blamed}] = true
	case j.hostless:
		p.isOut = true
	default:
		p.send(rejoin)
	}
}

func (j *job) awaitExit(processes ...*process) {
	j.await(func() bool {
		return !slices.ContainsFunc(processes, func(p *process) bool { return p.state != exited })
	})
}

// finish ends the job, now and then by way of its keeper's death. Each child
// checks itself for leaks as it exits.
func (j *job) finish() {
	j.lossy, j.hostless = true, true
	if keeper := j.processes[0]; !j.template.Tolerant && j.template.Role == player && j.OneIn(3) {
		j.kill(keeper)
		j.await(func() bool { return !slices.ContainsFunc(j.live(), func(p *process) bool { return !p.isOut }) })
	}
	live := j.live()
	for _, i := range j.Perm(len(live)) {
		live[i].dismiss()
		j.Dawdle()
	}
	j.awaitExit(j.processes...)
}
