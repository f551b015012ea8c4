package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"runtime/debug"
	"slices"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/cluster"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

// A worker runs the steps of one process. That with the batcher tells the others what they are.
type worker struct {
	settings
	config  *config
	batcher *batcher           // nil but in the first process
	ready   func(replicas int) // called each time that the model has been loaded
	node    *cluster.Node      // nil without a launcher
}

// run returns when the batcher has been closed.
func (w *worker) run(ctx context.Context) error {
	eng, err := troupe.New(troupe.WithCPUs(w.replicas))
	if err != nil {
		return fmt.Errorf("-replicas %d: %w", w.replicas, err)
	}
	defer eng.Close()
	device, err := eng.Parallel(eng.Devices()...)
	if err != nil {
		return err
	}
	if w.job == nil {
		return w.work(ctx, newModel(w.config, eng.Stream(ctx).On(device), span{0, w.replicas}, w.replicas))
	}
	w.job.Local = w.replicas
	if w.node, err = cluster.Join(ctx, eng, *w.job); err != nil {
		return err
	}
	defer w.node.Close()
	return w.node.Elastic(ctx, func(ctx context.Context, r *collectives.Rank) error {
		debug.FreeOSMemory() // the last generation's share goes before the new one comes
		return w.work(ctx, newModel(w.config, w.node.Stream(ctx).On(device), span{r.ID(), r.ID() + w.replicas}, r.Size()))
	})
}

func (w *worker) work(ctx context.Context, m *model) error {
	if err := m.load(ctx, w.model, w.quantize); err != nil {
		return err
	}
	if w.node != nil {
		if err := w.meet(ctx, m); err != nil {
			return err
		}
	}
	if w.batcher != nil {
		w.batcher.restart()
		w.ready(len(m.shares))
	}
	for {
		p, err := w.nextPlan(ctx, m)
		if err == nil && p.Pulse && w.node != nil {
			err = w.node.CheckNewcomers(ctx)
		}
		if err != nil || p.Last {
			return err
		}
		if err := w.step(ctx, m, p); err != nil {
			return err
		}
	}
}

// step carries out a plan. Its error means that m cannot go on.
func (w *worker) step(ctx context.Context, m *model, p plan) error {
	for _, sequence := range p.Ended {
		delete(m.caches, sequence)
	}
	if len(p.Feeds) == 0 {
		return nil
	}
	// Logits that are not numbers, or a lack of memory, cost only the request that they come from.
	tokens, err := m.next(ctx, p.Feeds)
	if err != nil && !errors.Is(err, troupe.ErrInvalidArgument) && !errors.Is(err, troupe.ErrResourceExhausted) {
		return err
	}
	if w.batcher != nil {
		w.batcher.settle(p, tokens, err)
	}
	return nil
}

// meet waits for the other processes to load, however long that takes. It checks that they have
// the same model, and shares out the cores.
func (w *worker) meet(ctx context.Context, m *model) error {
	c := w.config
	own := fmt.Sprintf("%d layers of width %d and %d, %d and %d heads of %d, %d words and -quantize=%v",
		c.Layers, c.Hidden, c.Intermediate, c.Heads, c.Groups, c.HeadSize, c.Vocabulary, w.quantize)
	ctx, cancel := context.WithTimeout(ctx, math.MaxInt64/2) // or else a round's own limit would apply
	defer cancel()
	return w.node.Run(ctx, func(ctx context.Context, r *collectives.Rank) error {
		all, err := collectives.AllGather(ctx, r, []byte(own))
		if err == nil && string(all[0]) != own {
			err = fmt.Errorf("this process has a model with %s, but the first has %s", own, all[0])
		}
		if err != nil {
			return err
		}
		var cores []byte // only one rank speaks for a process
		if r.ID() == m.local.start {
			cores = ownCores()
		}
		if all, err = collectives.AllGather(ctx, r, cores); err == nil && cores != nil {
			shareCores(len(slices.DeleteFunc(all, func(other []byte) bool { return !bytes.Equal(other, cores) })))
		}
		return err
	})
}

// nextPlan gives every process the batcher's plan.
func (w *worker) nextPlan(ctx context.Context, m *model) (p plan, err error) {
	var text []byte
	if w.batcher != nil {
		if p = w.batcher.plan(); w.node == nil {
			return p, ctx.Err()
		}
		if text, err = json.Marshal(p); err != nil {
			return p, err
		}
	}
	// Unlike a broadcast, this needs no agreed length. Only the first replica adds anything.
	all, err := ops.AllGather(m.stream, m.perReplica(func(share) *tensor.Tensor {
		own := tensor.Vector(text)
		text = nil
		return own
	})).Value(ctx)
	if err != nil || w.batcher != nil {
		return p, err
	}
	if text, err = tensor.View[byte](all); err == nil {
		err = json.Unmarshal(text, &p)
	}
	return p, err
}
