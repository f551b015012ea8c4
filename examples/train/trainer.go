package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/checkpoint"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/examples/internal/idx"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/scheduler"
	"github.com/troupe-engine/troupe/tensor"
)

const (
	// stretch is the most steps between two captures of the state, and so the
	// most that are repeated after a process is lost.
	stretch = 32
	// ahead is how many steps are issued before they can run. More would only
	// gather batches early, to go cold in the cache.
	ahead = 1
	// kept is how many checkpoints stay on disk.
	kept = 3
)

type trainer struct {
	settings
	training, test examples
	perEpoch       int    // steps
	recipe         string // all that a resumed run must keep
	series         *checkpoint.Series
	progress       *progress

	// state is the last that is known to be right. After a failure the
	// variables may have missed a step.
	state *checkpoint.Checkpoint
}

func newTrainer(ctx context.Context, s *scheduler.Stream, out io.Writer, set settings) (t *trainer, err error) {
	t = &trainer{settings: set}
	if t.training, err = load(set.data, idx.Train); err != nil {
		return nil, err
	}
	if t.test, err = load(set.data, idx.Test); err != nil {
		return nil, err
	}
	if t.perEpoch = t.training.count() / set.batch; t.perEpoch == 0 {
		return nil, fmt.Errorf("-batch is %d, but there are only %d images", set.batch, t.training.count())
	}
	t.recipe = fmt.Sprintf("-batch %d -rate %v -momentum %v -seed %d", set.batch, set.rate, set.momentum, set.seed)
	if set.decay {
		t.recipe += fmt.Sprint(" -decay -epochs ", set.epochs)
	}
	t.recipe += fmt.Sprintf(", on labels with the checksum %08x", crc32.ChecksumIEEE(t.training.labels.AppendBytes(nil)))
	t.progress = newProgress(out, set.epochs, t.perEpoch)
	if set.data == "" {
		t.progress.note("no -data given: learning a generated problem")
	}

	if set.checkpoint != "" {
		if t.series, err = checkpoint.OpenSeries(ctx, set.checkpoint, kept); err != nil {
			return nil, err
		}
		t.state, err = t.series.Latest(ctx)
		for _, file := range t.series.Skipped() {
			t.progress.note("skipped a file: %v", file.Err)
		}
		if err == nil {
			return t, nil
		} else if !errors.Is(err, troupe.ErrNotFound) {
			return nil, errors.Join(err, t.close())
		}
	}
	m := newModel(s)
	m.initialize(s, set.seed)
	if err := t.capture(ctx, s, m, 0); err != nil {
		return nil, errors.Join(err, t.close())
	}
	return t, nil
}

func (t *trainer) close() error {
	if t.series == nil {
		return nil
	}
	return t.series.Close()
}

// train goes on from t.state to the last step. Only the leader saves. After
// each stretch but the last it calls pause.
func (t *trainer) train(ctx context.Context, s *scheduler.Stream, leader bool, pause func(context.Context) error) error {
	last := t.epochs * t.perEpoch
	if recipe := t.state.Metadata["recipe"]; recipe != t.recipe {
		return fmt.Errorf("the state was trained with %q, but this run has %q", recipe, t.recipe)
	} else if t.state.Step > last {
		return fmt.Errorf("the state is at step %d, and -epochs %d ends at step %d", t.state.Step, t.epochs, last)
	}
	m := newModel(s)
	if err := m.variables.Restore(ctx, s, t.state); err != nil {
		return err
	}
	learn, err := m.compile(t.training, t.batch, t.momentum)
	if err != nil {
		return err
	}
	t.progress.start(t.state.Step)
	defer t.progress.stop()

	var order []int32
	var losses []ops.Handle
	for step := t.state.Step; step < last; {
		if order == nil || step%t.perEpoch == 0 {
			order = shuffled(t.training.count(), t.seed, step/t.perEpoch)
		}
		rows, err := tensor.Wrap(order[step%t.perEpoch*t.batch:][:t.batch], t.batch)
		if err != nil {
			return err
		}
		losses = append(losses, learn.Call(s, ops.Const(s, rows), number(s, t.rateAt(step, last)))[0])
		step++
		if n := len(losses); n > ahead {
			_ = losses[n-1-ahead].Wait(ctx) // settle reports a failure
		}

		save := step%t.perEpoch == 0 || t.saveEvery > 0 && step%t.saveEvery == 0
		if !save && step%t.perEpoch%stretch != 0 {
			continue
		}
		if err := t.settle(ctx, s, m, step, losses); err != nil {
			return err
		}
		losses = losses[:0]
		if save && leader && t.series != nil {
			err = t.series.Save(ctx, t.state)
		}
		if err == nil && step < last {
			err = pause(ctx)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *trainer) rateAt(step, last int) float64 {
	if !t.decay {
		return t.rate
	}
	return t.rate * (1 + math.Cos(math.Pi*float64(step)/float64(last))) / 2
}

// settle waits for a stretch of steps, and makes their outcome t.state.
func (t *trainer) settle(ctx context.Context, s *scheduler.Stream, m *model, step int, losses []ops.Handle) error {
	total := ops.AllReduce(s, ops.Cast(s, ops.AddN(s, losses...), tensor.Float64), collectives.Sum)
	loss, err := item(ctx, total)
	if err != nil {
		return err
	}
	if math.IsNaN(loss) || math.IsInf(loss, 0) {
		return fmt.Errorf("by step %d the loss is %v: lower -rate", step, loss)
	}
	if err := t.capture(ctx, s, m, step); err != nil {
		return err
	}
	t.progress.reach(step, loss)
	return nil
}

func (t *trainer) capture(ctx context.Context, s *scheduler.Stream, m *model, step int) error {
	if err := s.Sync(ctx); err != nil { // a variable reads well even if its update failed
		return err
	}
	state, err := m.variables.Capture(ctx, s, step)
	if err == nil {
		state.Metadata["recipe"] = t.recipe
		t.state = state
	}
	return err
}

// report tests t.state, and prints the results.
func (t *trainer) report(ctx context.Context, s *scheduler.Stream) error {
	m := newModel(s)
	if err := m.variables.Restore(ctx, s, t.state); err != nil {
		return err
	}
	accuracy, err := item(ctx, m.accuracy(s, t.test))
	if err != nil {
		return err
	}
	var weights []byte
	for _, p := range m.parameters {
		weights = t.state.Tensors[p.name].AppendBytes(weights)
	}
	_, err = fmt.Fprintf(t.progress.out, "seconds_per_epoch %.3f\ntest_accuracy %.4f\nweights_sha256 %x\n",
		t.progress.secondsPerEpoch(), accuracy, sha256.Sum256(weights))
	return err
}

func item(ctx context.Context, h ops.Handle) (float64, error) {
	t, err := h.Value(ctx)
	if err != nil {
		return 0, err
	}
	return tensor.Item[float64](t)
}
