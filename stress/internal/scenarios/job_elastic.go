package scenarios

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/checkpoint"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/ops/autodiff"
	"github.com/troupe-engine/troupe/stress/internal/model"
	"github.com/troupe-engine/troupe/stress/internal/trial"
	"github.com/troupe-engine/troupe/tensor"
)

// elasticRows divides among any number of processes that the job has.
const elasticRows = 60

// An elasticJob trains one weight, whose value after each step is known however many share the batch.
type elasticJob struct {
	*job
	steps    chan int // tells how many ranks process 0 has taken a step with
	stopping atomic.Bool
}

func jobElastic(t *trial.Trial) {
	j := &elasticJob{job: newJob(t), steps: make(chan int)}
	for range t.Between(1, 3) {
		j.add(1, j.anyTransport())
	}
	j.start()
	var stops []func() // by process
	live := model.UpTo(len(j.processes))
	train := func(p *process) {
		var stopped atomic.Bool
		ctx, cancel := context.WithCancel(t.Context())
		t.Cleanup(cancel)
		stops = append(stops, func() {
			stopped.Store(true)
			way := t.IntN(3)
			if way != 0 {
				cancel()
			}
			if t.Dawdle(); way != 1 {
				t.OK(p.engine.Close(), "Close")
			}
		})
		t.Go(func() {
			if p.node == nil {
				must(p, p.join(p.config.Rank+1))
			}
			defer p.node.Close()
			if err := j.train(ctx, p); !stopped.Load() {
				t.OK(err, "Elastic")
			} else {
				t.Caused(err, "Elastic in a process that was stopped", context.Canceled, troupe.ErrFailedPrecondition, troupe.ErrUnavailable)
			}
		})
	}
	for _, p := range j.processes {
		train(p)
	}
	for range 4 {
		j.awaitStepAmong(len(live))
		t.Linger()
		if t.Injected(1); len(live) == 1 || len(live) < 5 && t.OneIn(2) {
			live = append(live, len(j.processes))
			train(j.add(1, j.anyTransport()))
			continue
		}
		i := t.Between(1, len(live)-1)
		stops[live[i]]()
		live = append(live[:i], live[i+1:]...)
	}
	j.awaitStepAmong(len(live))
	j.stopping.Store(true)
}

func (j *elasticJob) awaitStepAmong(ranks int) {
	for got := 0; got != ranks; {
		select {
		case got = <-j.steps:
		case <-j.Context().Done():
			return
		}
	}
}

func (j *elasticJob) train(ctx context.Context, p *process) (err error) {
	setup := p.engine.Stream(j.Context())
	w := ops.NewVariable(ops.Named(setup, "w"), tensor.Float64)
	w.Assign(setup, ops.Scalar(setup, 0.0))
	vars := checkpoint.Variables{"w": w}
	var state *checkpoint.Checkpoint
	if p.config.Rank == 0 {
		state = must(vars.Capture(j.Context(), setup, 0))
	} else if err := setup.Sync(j.Context()); err != nil {
		return err
	}
	return p.node.Elastic(ctx, func(ctx context.Context, r *collectives.Rank) (err error) {
		if state, err = checkpoint.Share(ctx, r, state); err != nil {
			return err
		}
		s := p.node.Stream(ctx)
		for err = vars.Restore(ctx, s, state); err == nil; err = p.node.CheckNewcomers(ctx) {
			if err := j.step(ctx, s, w, state.Step+1); err != nil {
				return err
			}
			next, err := vars.Capture(ctx, s, state.Step+1)
			if err != nil {
				return err
			}
			state = next
			stop := []bool{j.stopping.Load()}
			if err := collectives.AllReduce(ctx, r, stop, stop, collectives.Any); err != nil || stop[0] {
				return err
			}
			if p.config.Rank == 0 {
				select {
				case j.steps <- r.Size():
				default:
				}
			}
		}
		return err
	})
}

// step adds a gradient to w. Row i of step n's batch is n times i.
func (j *elasticJob) step(ctx context.Context, s ops.Dispatcher, w ops.Variable, n int) error {
	batch := make([]float64, elasticRows)
	for i := range batch {
		batch[i] = float64(n * i)
	}
	tape := autodiff.NewTape(s)
	tape.WatchShared(w.Handle())
	loss := ops.Sum(tape, ops.Mul(tape, w.Read(tape), ops.Split(tape, vector(tape, batch), 0)))
	got, err := read[float64](ctx, w.AssignAdd(s, tape.Gradient(loss, w.Handle())[0]))
	if want := float64(n * (n + 1) / 2 * (elasticRows * (elasticRows - 1) / 2)); err == nil && got[0] != want {
		err = fmt.Errorf("after step %d the weight is %v, want %v", n, got[0], want)
		j.Failf("%w", err) // also in a process that is closing
	}
	return err
}
