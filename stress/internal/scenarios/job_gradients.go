package scenarios

import (
	"fmt"

	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/ops/autodiff"
	"github.com/troupe-engine/troupe/ops/graph"
	"github.com/troupe-engine/troupe/stress/internal/model"
	"github.com/troupe-engine/troupe/stress/internal/trial"
	"github.com/troupe-engine/troupe/tensor"
)

// All the weights have one shape, so that a round which mixed two up would not fail by itself.
const weightCount = 4

// A gradientCase is one call of Gradient in every process, of the sum of each weight times its input.
type gradientCase struct {
	traced  bool
	inputs  [weightCount][][]float32 // by rank; zeros where the weight is unused
	unused  map[[2]int]bool          // by process and weight
	culprit int                      // a process
	fewer   bool                     // it does not ask for the last weight
	fault   error                    // of its input to the first
}

func jobGradients(t *trial.Trial) {
	j, local := newJob(t), t.Between(1, 2)
	j.addAlike(t.Between(2, 4), local, j.anyTransport())
	j.start()
	length := max(model.Length(t.Dice), 1)
	cases := make([][]*gradientCase, t.Between(1, 2)) // by the key of the tape
	for key := range cases {
		for range 6 {
			cases[key] = append(cases[key], j.drawGradientCase(local, length))
		}
	}
	j.each(func(p *process, d *trial.Dice) {
		on := p.node.Stream(t.Context()).On(p.parallel)
		weights := make([]ops.Variable, weightCount)
		for _, i := range d.Perm(weightCount) {
			weights[i] = ops.NewVariable(ops.Named(on, fmt.Sprint("w", i)), tensor.Float32, length)
			weights[i].Assign(on, vector(on, model.Row(t.Seed, i, length)))
		}
		t.EachWith(d, len(cases), func(key int, d *trial.Dice) {
			for _, c := range cases[key] {
				d.Dawdle()
				c.check(p, c.gradients(p, d, on, weights, autodiff.Key(fmt.Sprint("tape ", key))))
			}
		})
	})
}

func (j *job) drawGradientCase(local, length int) *gradientCase {
	n := len(j.processes)
	c := &gradientCase{traced: j.OneIn(3), unused: map[[2]int]bool{}, culprit: j.IntN(n)}
	switch j.IntN(5) {
	case 0:
		c.fewer = true
		j.Injected(1)
	case 1:
		c.fault = j.Fault()
	}
	for w := range c.inputs {
		c.inputs[w] = model.Rows(j.Uint64(), n*local, length)
		for process := 1; process < n && w > 0 && !c.traced; process++ {
			if c.unused[[2]int{process, w}] = j.OneIn(3); c.unused[[2]int{process, w}] {
				for _, row := range c.inputs[w][process*local:][:local] {
					clear(row)
				}
			}
		}
	}
	return c
}

// gradients watches, uses and lists the weights in three orders of this process's own.
func (c *gradientCase) gradients(p *process, d *trial.Dice, on ops.Dispatcher, weights []ops.Variable, key autodiff.Option) []ops.Handle {
	guilty, asked := p.config.Rank == c.culprit, weightCount
	if guilty && c.fewer {
		asked--
	}
	differentiate := func(on ops.Dispatcher, inputs []ops.Handle) []ops.Handle {
		tape := autodiff.NewTape(on, key)
		for _, w := range d.Perm(weightCount) {
			tape.WatchShared(weights[w].Handle())
		}
		var terms, sources []ops.Handle
		for _, w := range d.Perm(weightCount) {
			if !c.unused[[2]int{p.config.Rank, w}] {
				terms = append(terms, ops.Sum(tape, ops.Mul(tape, weights[w].Read(tape), inputs[w])))
			}
		}
		order, byWeight := d.Perm(asked), make([]ops.Handle, asked)
		for _, w := range order {
			sources = append(sources, weights[w].Handle())
		}
		for i, g := range tape.Gradient(ops.AddN(tape, terms...), sources...) {
			byWeight[order[i]] = g
		}
		return byWeight
	}

	inputs, specs := make([]ops.Handle, weightCount), make([]ops.Spec, weightCount)
	for w, rows := range c.inputs {
		inputs[w] = pack(on, rows[p.node.Rank().ID():][:p.config.Local])
		specs[w] = ops.Spec{DType: tensor.Float32, Shape: tensor.Shape{len(rows[0])}}
	}
	if guilty && c.fault != nil {
		inputs[0] = through(on, inputs[0], onReplica(p.node.Rank().ID(), func() error { return c.fault }))
	}
	if c.traced {
		return must(graph.Trace("gradients", specs, differentiate)).Call(on, inputs...)
	}
	return differentiate(on, inputs)
}

func (c *gradientCase) check(p *process, gradients []ops.Handle) {
	for w, g := range gradients {
		what := fmt.Sprintf("in process %d, the gradient of weight %d (traced: %v)", p.config.Rank, w, c.traced)
		switch err := p.holds(g, model.Reduce(c.inputs[w], collectives.Sum), what); {
		case c.fewer:
			p.Caused(err, what, collectives.ErrMismatch)
		case w == 0:
			causedAnywhere(p.Trial, err, what, c.fault)
		default:
			causedAnywhere(p.Trial, err, what, nil, c.fault)
		}
	}
}
