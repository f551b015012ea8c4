package scenarios

import (
	"crypto/rand"
	"fmt"
	"runtime"
	"strings"
	"time"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/cluster"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/stress/internal/model"
	"github.com/troupe-engine/troupe/stress/internal/trial"
)

// A remoteStage spreads its replicas over its engine and two workers, which are
// engines in this process and are reached over loopback.
type remoteStage struct {
	*stage
	config  cluster.ClientConfig
	client  *cluster.Client
	workers []*cluster.Worker
}

func newRemoteStage(t *trial.Trial) *remoteStage {
	// The limit is long so that a busy machine drops nobody.
	s := &remoteStage{stage: newStage(t), config: cluster.ClientConfig{Secret: rand.Text(), Plaintext: t.OneIn(2), HeartbeatLimit: time.Minute}}
	s.networked, s.config.Transport = true, trial.Pick(t.Dice, cluster.TransportAuto, cluster.TransportTCP)
	s.workers = []*cluster.Worker{s.serve(), s.serve()}
	s.client = must(cluster.Connect(t.Context(), s.engine, s.description(), s.config))
	t.Cleanup(func() { t.OK(s.client.Close(), "a client's Close") })
	s.spread()
	return s
}

func (s *remoteStage) serve() *cluster.Worker {
	worker, c := newStage(s.Trial), s.config
	worker.networked = true
	return must(cluster.Serve(s.Context(), worker.engine, cluster.WorkerConfig{Listen: "127.0.0.1", Secret: c.Secret, Plaintext: c.Plaintext, Transport: c.Transport}))
}

func (s *remoteStage) description() cluster.Description {
	return cluster.Description{Jobs: map[string][]string{"localhost": {"", s.workers[0].Addr(), s.workers[1].Addr()}}}
}

func (s *remoteStage) spread() {
	members := make([]string, s.Replicas)
	for i := range members {
		members[i] = cpuOfTask(trial.Pick(s.Dice, 0, 1, 1, 2, 2), i)
	}
	s.parallel = must(s.engine.Parallel(members...))
}

// awaitEmptyWorkers is for a moment when no handle is in use.
func (s *remoteStage) awaitEmptyWorkers() {
	for _, w := range s.workers {
		s.Await(func() bool { runtime.GC(); return w.Memory() == 0 })
	}
}

func remoteDevices(t *trial.Trial) {
	s := newRemoteStage(t)
	t.Each(3, func(_ int, d *trial.Dice) {
		for range 3 {
			s.failedAssertion(d)
			ctx, cancelled, wait := s.perhapsCancelled(d)
			sum, want := s.sumOfSquares(s.stream(ctx, d), d, nil)
			t.Caused(s.holds(sum, want, "a remote all-reduce"), "a remote all-reduce", append(cancelled, nil)...)
			wait()
		}
	})
	unarmed := func(bool) {}
	s.interruptKernels()
	trial.Pick(t.Dice, s.copyBetweenTasks, func() { s.checkHistory(unarmed, nil) }, func() { s.assignTogether(unarmed, nil) })()
	s.awaitEmptyWorkers()
	s.replaceWorker()
}

func collidingOnWorkers(t *trial.Trial) {
	t.Replicas = min(t.Replicas, 2)
	s := newRemoteStage(t)
	length := trial.Pick(t.Dice, 1, 2000, 2000) // the longer does not fit in an op's message
	s.collideOps(length, 12, cpuOfTask(1, 0), trial.Pick(t.Dice, cpuOfTask(1, 0), s.parallel))
	s.awaitEmptyWorkers()
}

func (s *remoteStage) replaceWorker() {
	victim := s.IntN(len(s.workers))
	successor := s.serve() // first, so that it cannot be given the victim's port
	s.Injected(1)
	s.Each(3, func(i int, d *trial.Dice) {
		if i == 0 {
			d.Linger()
			s.OK(s.workers[victim].Close(), "a worker's Close")
			return
		}
		for range 3 {
			sum, want := s.sumOfSquares(s.stream(s.Context(), d), d, nil)
			const what = "an all-reduce whose worker may close"
			s.Caused(s.holds(sum, want, what), what, nil, troupe.ErrUnavailable)
		}
	})
	s.workers[victim] = successor
	s.OK(s.client.Update(s.Context(), s.description()), "Update")
	s.spread()
	s.goodJob(s.Dice, "a worker was replaced")
}

func cpuOfTask(task, cpu int) string {
	return fmt.Sprintf("/job:localhost/replica:0/task:%d/device:CPU:%d", task, cpu)
}

// copyBetweenTasks has more tensors on their way than there are connections for them. The
// collector frees those that have been used, while others are still needed.
func (s *stage) copyBetweenTasks() {
	s.Each(12, func(_ int, d *trial.Dice) {
		ctx, cancelled, wait := s.perhapsCancelled(d)
		defer wait()
		on, row := s.stream(ctx, d), model.Row(d.Uint64(), 0, trial.Pick(d, 1, 5000, 5000, mebibyte/4))
		x := vector(on.On(s.cpus[0]), row)
		for range 4 {
			x = ops.Neg(on.On(cpuOfTask(d.IntN(3), d.IntN(s.Replicas))), x)
		}
		if d.OneIn(6) {
			runtime.GC()
		}
		const what = "a tensor that went from task to task"
		s.Caused(s.holds(x, row, what), what, append(cancelled, nil)...)
	})
}

// failedAssertion fails one replica by a built-in op, which every worker has.
func (s *stage) failedAssertion(d *trial.Dice) {
	on, text := s.stream(s.Context(), d), s.Fault().Error()
	index := ops.ReplicaIndex(on)
	check := ops.Assert(on, ops.NotEqual(on, index, ops.Scalar(on, int32(d.IntN(s.Replicas)))), text)
	err := ops.AllReduce(on, ops.After(on, index, check), collectives.Sum).Wait(s.Context())
	if s.Caused(err, "an all-reduce after a failed assertion", troupe.ErrInvalidArgument) && !strings.Contains(err.Error(), text) {
		s.Failf("the error %q does not say %q", err, text)
	}
}
