package sim

import (
	"slices"
	"strconv"
	"time"

	"github.com/troupe-engine/troupe/internal/membership"
	"github.com/troupe-engine/troupe/internal/rounds/round"
	"github.com/troupe-engine/troupe/stress/internal/model"
	"github.com/troupe-engine/troupe/stress/internal/trial"
)

// A rollingJob has a front, its first process, which asks the others, the
// shards, by an Open and a Gather with a quorum.
type rollingJob struct {
	*sim
	rollers  []*roller // as the processes
	quorum   int       // of shards
	requests []*step   // their gathers, by the number in the payload
	pending  int
	faults   int           // still to come
	calmAt   time.Duration // when the last fault has no effect any more
}

func simulateRolling(t *trial.Trial) {
	s := newSim(t)
	shards := max(s.Replicas-1, 2)
	v := &rollingJob{sim: s, quorum: t.Between(1, shards-1), faults: t.Between(1, 16)}
	s.rollingJob, s.newScript = v, func(int) *script { return new(script) }
	s.found(slices.Repeat([]int{1}, 1+shards))
	for _, p := range v.rollers[:1+v.quorum] {
		p.steady = true
	}
	s.after(heartbeatLimit/8, v.load)
	s.run()
}

func (v *rollingJob) add(p *process) membership.Effects {
	p.Rolling, p.Local = true, 1
	r := &roller{process: p, holds: map[*node]int{}}
	v.rollers = append(v.rollers, r)
	return r
}

// load makes a request, and plans the next. Faults land while requests are on their way.
func (v *rollingJob) load() {
	front := v.rollers[0]
	pause := heartbeatLimit / 4
	switch {
	case front.node == nil: // the job has not started
		v.after(pause, v.load)
		return
	case v.faults > 0:
		if v.OneIn(2) {
			v.faults--
			v.calmAt = v.now + 5*heartbeatLimit
			v.after(v.upTo(4*v.latency), v.disturb)
		}
		pause = v.upTo(trial.Pick(v.Dice, v.latency, 4*v.latency, 4*v.latency, 2*pause))
	case v.now > v.calmAt && v.pending == 0:
		v.ask(true)
		return
	}
	v.ask(false)
	v.after(pause, v.load)
}

// cutoff is long enough for every shard that nothing has held up.
func (v *rollingJob) cutoff() time.Duration { return 32 * v.latency }

func (v *rollingJob) ask(last bool) {
	front := v.rollers[0]
	n, began := front.node, v.now
	gather := &step{kind: round.Gather, round: model.Draw(v.Dice, round.Gather, n.size, v.IntN(20)), quorum: 1 + v.quorum, cutoff: v.cutoff()}
	gather.round.Root = n.First
	payload := strconv.AppendInt(nil, int64(len(v.requests)), 10)
	v.requests = append(v.requests, gather)
	if front.holds[n]++; !front.hasHeld {
		front.hasHeld = true
		front.member.Holds()
	}
	v.pending++
	r := &rank{node: n}
	r.coroutine.start(n.process, func() {
		c := r.newCall(&step{kind: round.Open}, &seat{scope: n.root, id: n.First})
		if c.Payload = payload; r.make(c).err == nil {
			c = r.gatherIn(c, gather)
		}
		if c.err != nil {
			v.Failf("request %s failed in generation %d, with a quorum up: %v", payload, n.view.Generation, c.err)
		}
		for _, shard := range n.nodes {
			excused := shard.excused || v.rollers[shard.ID-1].wasSlow(began-v.cutoff())
			if c.err == nil && !slices.Contains(c.Contributors, shard.First) && (last || !excused) {
				v.Failf("request %s in generation %d went without process %d, which is healthy", payload, n.view.Generation, shard.ID)
			}
		}
		front.release(n)
		if v.pending--; last {
			v.finish()
		}
	})
}

// gatherIn makes a request's round in the scope that entry led into, and leaves that.
func (r *rank) gatherIn(entry *call, gather *step) *call {
	inside := &seat{scope: entry.NewScope, id: entry.NewRank, entry: entry}
	c := r.make(r.newCall(gather, inside))
	r.leave(inside, c.err)
	return c
}

// serve is a shard's part in one generation.
func (r *rank) serve(id int) {
	n, v := r.node, r.node.rollingJob
	for n.process != v.host() && n.nodes[0].process == v.host() {
		c := r.newCall(&step{kind: round.Accept}, &seat{scope: n.root, id: id})
		if r.make(c).err != nil {
			return
		}
		number, err := strconv.Atoi(string(c.Payload))
		v.OK(err, "reading a request")
		handler := &rank{node: n}
		handler.coroutine.start(n.process, func() { handler.gatherIn(c, v.requests[number]) })
	}
}

func (v *rollingJob) disturb() {
	p := trial.Pick(v.Dice, v.rollers[1:]...)
	if p.stopped || p.closing || len(p.open) == 0 || p.wasSlow(v.now) {
		return
	}
	v.Injected(1)
	pause, long := v.upTo(heartbeatLimit/8), v.OneIn(2)
	if long {
		pause = v.upTo(heartbeatLimit * 3 / 2)
	}
	switch roll := v.IntN(8); {
	case roll == 0:
		v.addNewcomer(len(v.processes))
	case p.steady && p.leaving:
	case p.steady || roll == 1 && !p.leaving:
		v.addNewcomer(p.Rank)
		successor := v.rollers[len(v.rollers)-1]
		successor.steady, successor.replaces, p.leaving = p.steady, p, true
	case roll <= 2:
		p.drain()
	case roll == 3:
		p.crash()
	case roll == 4:
		p.trouble(true, horizon)
		p.close()
	case roll == 5:
		p.freeze(pause, long)
	case roll == 6:
		p.partition(pause, long)
	default:
		n := trial.Pick(v.Dice, p.open...)
		n.severFrom(n.nodes[0])
	}
}

// finish checks that the job has settled, and has the shards and then the front drain.
func (v *rollingJob) finish() {
	front := v.rollers[0]
	for _, p := range v.rollers {
		if !p.stopped && (p.leaving || len(p.open) != 1 || p.node.generation != front.node.generation) {
			v.Failf("long after the last fault, process %d has %d generations open; is leaving: %t", p.ID, len(p.open), p.leaving)
		}
		if p != front {
			p.run(p.drain)
		}
	}
	v.after(heartbeatLimit/2, front.drain)
}
