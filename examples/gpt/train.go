package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/ops/graph"
	"github.com/troupe-engine/troupe/ops/nn"
	"github.com/troupe-engine/troupe/ops/optim"
	"github.com/troupe-engine/troupe/tensor"
)

// A recipe is how the model learns.
type recipe struct{ rate, beta1, beta2, epsilon, decay, clip float64 }

func (r recipe) config() optim.Config {
	return optim.Config{
		Rule:   optim.AdamW{Betas: [2]float64{r.beta1, r.beta2}, Epsilon: r.epsilon, Decay: r.decay},
		Rate:   optim.Constant(r.rate),
		Clip:   r.clip,
		Decays: func(_ string, shape tensor.Shape) bool { return len(shape) == 2 },
		Shard:  true,
	}
}

// A source gives each step's passages, as int32s of shape [batch context+1].
type source interface {
	passages(d ops.Dispatcher, step int) ops.Handle
}

func run(ctx context.Context, out io.Writer, set settings) error {
	var data source
	var err error
	if set.from != "" {
		data, err = loadStart(ctx, &set)
	} else {
		data, err = loadText(&set)
	}
	if err != nil {
		return err
	}
	eng, err := troupe.New(troupe.WithCPUs(set.replicas))
	if err != nil {
		return fmt.Errorf("-replicas %d: %w", set.replicas, err)
	}
	defer eng.Close()
	par, err := eng.Parallel(eng.Devices()...)
	if err != nil {
		return err
	}
	s := eng.Stream(ctx).On(par)

	params := nn.NewParams(s, set.seed)
	m := newModel(params, set.sizes)
	if err := s.Sync(ctx); err != nil {
		return err
	}
	if first, ok := data.(*start); ok {
		if err := first.restore(ctx, s, params.Variables()); err != nil {
			return fmt.Errorf("%s: %w", set.from, err)
		}
	}
	if err := printSize(ctx, out, params); err != nil {
		return err
	}
	opt, err := optim.New(ctx, s, params.Variables(), set.config())
	if err != nil {
		return err
	}
	batch := ops.Spec{DType: tensor.Int32, Shape: tensor.Shape{set.batch, set.context + 1}}
	step, err := graph.Trace("step", []ops.Spec{batch}, func(d ops.Dispatcher, args []ops.Handle) []ops.Handle {
		return []ops.Handle{opt.Step(d, func(d ops.Dispatcher) ops.Handle { return m.losses(d, ops.Split(d, args[0], 0)) })}
	})
	if err != nil {
		return err
	}

	losses, times := make([]float32, set.steps), make([]time.Duration, set.steps)
	for i := range set.steps {
		began := time.Now()
		if losses[i], err = item[float32](ctx, step.Call(s, data.passages(s, i))[0]); err != nil {
			return fmt.Errorf("step %d: %w", i+1, err)
		}
		if times[i] = time.Since(began); (i+1)%100 == 0 {
			fmt.Fprintf(out, "step %d/%d loss %.4f\n", i+1, set.steps, losses[i])
		}
	}
	printResults(out, losses, times)
	if t, ok := data.(*text); ok && set.sample > 0 {
		return sample(ctx, out, s, m, t, set)
	}
	return nil
}

func item[T tensor.Element](ctx context.Context, h ops.Handle) (v T, err error) {
	t, err := h.Value(ctx)
	if err != nil {
		return v, err
	}
	return tensor.Item[T](t)
}

func printSize(ctx context.Context, out io.Writer, params *nn.Params) error {
	total := 0
	for _, v := range params.Variables() {
		shape, err := v.Handle().Shape(ctx)
		if err != nil {
			return err
		}
		size := 1
		for _, n := range shape {
			size *= n
		}
		total += size
	}
	fmt.Fprintln(out, "parameters", total)
	return nil
}

// printResults gives the median time, without the first fifth of the steps, which warm up.
func printResults(out io.Writer, losses []float32, times []time.Duration) {
	times = slices.Sorted(slices.Values(times[len(times)/5:]))
	median := (times[(len(times)-1)/2] + times[len(times)/2]) / 2
	fmt.Fprintf(out, "ms_per_step %.1f\nlosses", 1000*median.Seconds())
	for _, loss := range losses {
		fmt.Fprintf(out, " %.5f", loss)
	}
	fmt.Fprintln(out)
}
