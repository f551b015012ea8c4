package scenarios

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/checkpoint"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/stress/internal/model"
	"github.com/troupe-engine/troupe/stress/internal/trial"
	"github.com/troupe-engine/troupe/tensor"
)

const savedSteps = 4

// jobCheckpoints saves a variable that is sharded over the processes. A reader beside them must
// find only whole checkpoints, and none older than the last save that succeeded.
func jobCheckpoints(t *trial.Trial) {
	j := newJob(t)
	j.addAlike(t.Between(2, 3), 1, j.anyTransport())
	j.start()
	dir := must(os.MkdirTemp("", "troupe-stress"))
	t.Cleanup(func() { t.OK(os.RemoveAll(dir), "removing the checkpoints") })
	share := max(model.Length(t.Dice), 1)
	values := func(step int) []float32 { return model.Row(t.Seed, step, share*len(j.processes)) }
	var saved atomic.Int64
	reading, stop := context.WithCancel(t.Context())
	defer stop()
	t.Go(func() { readLatest(reading, t, dir, &saved, values) })

	culprits, keep := make([]int, savedSteps+1), t.Between(1, 2)
	for step := range savedSteps { // the last save has none
		culprits[step] = t.IntN(2 * len(j.processes))
	}
	culprits[savedSteps] = -1
	j.each(func(p *process, d *trial.Dice) {
		ctx, r := t.Context(), p.node.Rank()
		series, on := must(checkpoint.OpenSeries(ctx, dir, keep)), p.node.Stream(ctx)
		defer series.Close()
		v := ops.NewShardedVariable(on, tensor.Float32, tensor.Shape{share * r.Size()}, 0)
		vars := checkpoint.Variables{"v": v}
		for step := 1; step <= savedSteps; step++ {
			v.Assign(on, ops.Split(on, vector(on, values(step)), 0))
			shards := must(vars.CaptureShards(ctx, on, step))
			v.Assign(on, ops.ZerosLike(on, v.Read(on))) // training goes on
			saving, cancel := context.WithCancel(ctx)
			wait, causes := func() {}, []error{nil}
			if culprits[step] == r.ID() {
				t.Injected(1)
				d := d.Fork()
				wait = t.Go(func() { d.Linger(); cancel() })
			}
			if slices.Contains(model.UpTo(r.Size()), culprits[step]) {
				causes = append(causes, context.Canceled)
			}
			err := series.SaveShards(saving, r, shards)
			if wait(); t.Caused(err, fmt.Sprint("the save of step ", step), causes...) && err == nil {
				saved.Store(int64(step))
			}
			cancel()
			t.OK(collectives.Barrier(ctx, r), "a barrier after a save")
		}
		f := must(series.OpenLatest(ctx, r))
		defer f.Close()
		t.OK(vars.RestoreFile(ctx, on, f), "RestoreFile")
		t.OK(p.holds(v.Read(on), values(savedSteps)[r.ID()*share:][:share], "a restored share"), "reading a restored share")
	})
}

func readLatest(until context.Context, t *trial.Trial, dir string, saved *atomic.Int64, values func(step int) []float32) {
	series := must(checkpoint.OpenSeries(t.Context(), dir, 1))
	defer series.Close()
	for reads := 0; until.Err() == nil; reads++ {
		if reads > 2000 { // so that a hang leaves the process idle
			time.Sleep(20 * time.Millisecond)
		}
		least := int(saved.Load())
		c, err := series.Latest(t.Context())
		if least == 0 && errors.Is(err, troupe.ErrNotFound) || !t.OK(err, "Latest") {
			continue
		}
		if got := must(tensor.Values[float32](c.Tensors["v"])); c.Step < least || !model.Same(got, values(c.Step)) {
			t.Failf("after the save of step %d, Latest gave step %d, in which %s", least, c.Step, model.Difference(got, values(c.Step)))
		}
	}
}
