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

// remoteDevices spreads the replicas over this engine and two workers, which are
// engines in this process and are reached over loopback.
func remoteDevices(t *trial.Trial) {
	s := newStage(t)
	s.networked = true
	// The limit is long so that a busy machine drops nobody.
	config := cluster.ClientConfig{Secret: rand.Text(), Plaintext: t.OneIn(2), HeartbeatLimit: time.Minute}
	config.Transport = trial.Pick(t.Dice, cluster.TransportAuto, cluster.TransportTCP)
	serve := func() *cluster.Worker {
		worker := newStage(t)
		worker.networked = true
		listen := cluster.WorkerConfig{Listen: "127.0.0.1", Secret: config.Secret, Plaintext: config.Plaintext, Transport: config.Transport}
		return must(cluster.Serve(t.Context(), worker.engine, listen))
	}
	workers := []*cluster.Worker{serve(), serve()}
	describe := func() cluster.Description {
		return cluster.Description{Jobs: map[string][]string{"localhost": {"", workers[0].Addr(), workers[1].Addr()}}}
	}
	client := must(cluster.Connect(t.Context(), s.engine, describe(), config))
	defer func() {
		t.OK(client.Close(), "a client's Close")
		for _, w := range workers {
			t.Await(func() bool { return w.Memory() == 0 })
		}
	}()
	spread := func() {
		members := make([]string, t.Replicas)
		for i := range members {
			members[i] = cpuOfTask(trial.Pick(t.Dice, 0, 1, 1, 2, 2), i)
		}
		s.parallel = must(s.engine.Parallel(members...))
	}

	spread()
	t.Each(3, func(_ int, d *trial.Dice) {
		for range 3 {
			s.failedAssertion(d)
			ctx, cancelled, wait := s.perhapsCancelled(d)
			sum, want := s.sumOfSquares(s.stream(ctx, d), d, nil)
			t.Caused(s.holds(sum, want, "a remote all-reduce"), "a remote all-reduce", append(cancelled, nil)...)
			wait()
		}
	})
	trial.Pick(t.Dice, s.interruptKernels, s.copyBetweenTasks, func() { s.checkHistory(nil, func(bool) {}) }, func() { s.assignTogether(nil, func(bool) {}) })()

	victim := t.IntN(len(workers))
	successor := serve() // first, so that it cannot be given the victim's port
	t.Injected(1)
	t.Each(3, func(i int, d *trial.Dice) {
		if i == 0 {
			d.Linger()
			t.OK(workers[victim].Close(), "a worker's Close")
			return
		}
		for range 3 {
			sum, want := s.sumOfSquares(s.stream(t.Context(), d), d, nil)
			const what = "an all-reduce whose worker may close"
			t.Caused(s.holds(sum, want, what), what, nil, troupe.ErrUnavailable)
		}
	})
	workers[victim] = successor
	t.OK(client.Update(t.Context(), describe()), "Update")
	spread()
	s.goodJob(t.Dice, "a worker was replaced")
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
