package scenarios

import (
	"context"
	"slices"

	"github.com/troupe-engine/troupe/cluster"
	"github.com/troupe-engine/troupe/internal/testkit/slowlink"
	"github.com/troupe-engine/troupe/stress/internal/service"
	"github.com/troupe-engine/troupe/stress/internal/trial"
)

// The first two processes of a rolling job take requests, and stay.
const fronts = 2

type rollingJob struct {
	*job
	load     *service.Load
	shards   []*process
	followed map[*process]chan error
	release  func() // ends the hold on an old generation
}

func jobRolling(t *trial.Trial) {
	j := &rollingJob{job: newJob(t), followed: map[*process]chan error{}, release: func() {}}
	j.config.Rolling = true
	j.addAlike(fronts, 1, j.anyTransport())
	j.start()
	following, stop := context.WithCancel(t.Context())
	defer stop()
	for _, front := range j.processes {
		t.Go(func() { t.Caused(service.Answer(following, front.node, fronts), "a front's Follow", context.Canceled) })
	}
	j.load = service.StartLoad(t, j.processes[0].node, j.processes[1].node)
	func() {
		defer j.load.Stop()
		defer func() { j.release() }()
		j.admit(following, fronts, fronts+1)
		if t.OneIn(2) {
			j.cut()
		}
		for number := fronts + 2; number < fronts+5; number++ {
			j.change(following, number)
		}
		j.settle()
	}()
	for _, p := range slices.Concat(j.processes[:fronts], j.shards) {
		t.Await(func() bool { return len(trial.Snapshot(p.engine).Nodes[0].Open) == 1 })
	}
	stop()
	j.awaitNothingKept()
}

// admit has shards with these numbers join at once.
func (j *rollingJob) admit(following context.Context, numbers ...int) {
	var joining []func()
	for _, number := range numbers {
		p, followed := j.add(1, j.anyTransport()), make(chan error, 1)
		p.config.Rank, j.shards, j.followed[p] = number, append(j.shards, p), followed
		j.relayTo(p, slowlink.Link{})
		joining = append(joining, j.Go(func() {
			must(p, p.join(number+1))
			j.Go(func() { followed <- service.Answer(following, p.node, fronts) })
		}))
	}
	for _, wait := range joining {
		wait()
	}
}

// settle waits for an answer from all who should be members, and no others.
func (j *rollingJob) settle() []cluster.Member {
	numbers := []int{0, 1}
	for _, p := range j.shards {
		numbers = append(numbers, p.config.Rank)
	}
	return j.load.AwaitAnswer(numbers...)
}

// settleAndPick returns a shard, once all have answered.
func (j *rollingJob) settleAndPick() (*process, cluster.Member) {
	members, p := j.settle(), trial.Pick(j.Dice, j.shards...)
	return p, service.MemberOf(members, p.config.Rank)
}

// cut must be the job's first fault. After a later one, a process may wait half the heartbeat
// limit before it asks for a new generation.
func (j *rollingJob) cut() {
	victim, member := j.settleAndPick()
	j.load.Excuse(member)
	j.Injected(victim.relay.Cut())
}

// change replaces one shard. unused is a number that no process has had.
func (j *rollingJob) change(following context.Context, unused int) {
	victim, member := j.settleAndPick()
	if j.OneIn(2) {
		j.release()
		j.release = j.load.HoldOld(j.processes[j.IntN(fronts)].node)
	}
	j.Linger()
	j.Injected(1)
	j.shards = slices.DeleteFunc(j.shards, func(p *process) bool { return p == victim })
	drain := func() {
		j.OK(victim.node.Drain(j.Context()), "Drain")
		j.OK(<-j.followed[victim], "the Follow of a shard that has drained")
		j.OK(victim.node.Close(), "Close")
	}
	switch j.IntN(3) {
	case 0: // its replacement has its number, and comes first
		j.admit(following, victim.config.Rank)
		defer j.Go(drain)()
	case 1:
		defer j.Go(drain)()
		j.admit(following, unused)
	default:
		j.load.Excuse(member)
		defer j.Go(func() { j.OK(victim.node.Close(), "Close") })()
		j.admit(following, unused)
		return
	}
	defer j.release() // which the drain waits for
	j.settle()
}
