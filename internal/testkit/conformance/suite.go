// Package conformance holds the one suite that every kind of device must pass.
//
// It runs each registered op, in each element type, on random shapes that
// include scalars and empty tensors, and compares every replica's result with a
// plain float64 model. An op without a case here fails the suite.
//
// The draws are the same on every run. To vary them, pass -conformance.seed=N.
package conformance

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

var (
	seed   = flag.Uint64("conformance.seed", 1, "the seed of the conformance suite's shapes and values")
	rounds = flag.Int("conformance.rounds", 1, "how often the conformance suite draws each op, type and style")
)

// An opCase says how to try one op.
type opCase struct {
	op    string
	types []tensor.DType
	draw  func(source) trial
}

// A trial is one use of an op, with its model.
type trial struct {
	inputs []input
	issue  func(d ops.Dispatcher, in []ops.Handle) ops.Handle
	// model gives a replica's result from that replica's inputs.
	model func(in []array) array
	// across, in place of model, gives it from the inputs of every replica.
	across    func(all [][]array, replica int) array
	tolerance tolerance
	// refused says that the device must fail the op as an invalid argument.
	refused bool
}

func allCases() []opCase {
	return slices.Concat(elementwiseCases, reductionCases, productCases, transformerCases, layoutCases, sequenceCases, imageCases, gradientCases, randomCases, replicaCases, variableCases)
}

// Run tries every op on dev, through d, each in a subtest of its name.
func Run(t *testing.T, d ops.Dispatcher, dev Device) {
	cases := allCases()
	for _, name := range ops.Names() {
		if !slices.ContainsFunc(cases, func(c opCase) bool { return c.op == name }) {
			t.Errorf("op %q has no case in internal/testkit/conformance", name)
		}
	}
	for _, c := range cases {
		t.Run(c.op, func(t *testing.T) {
			w := &witness{next: d, op: c.op}
			c.each(t, dev, func(tr trial) error { return tr.run(t.Context(), w, dev) })
			if !w.seen {
				t.Errorf("the case never issued an op named %q", c.op)
			}
		})
	}
}

// each draws the case's trials, and stops the test at the first that fails.
func (c opCase) each(t *testing.T, dev Device, try func(trial) error) {
	name := fnv.New64()
	name.Write([]byte(c.op))
	random := rand.New(rand.NewPCG(*seed, name.Sum64()))
	for range *rounds {
		for i, dtype := range c.types {
			if dev.FewTypes && i%3 != len(c.op)%min(3, len(c.types)) {
				continue
			}
			for style := range styles {
				if dev.Sparse && int(style) != (i+len(c.op))%int(styles) {
					continue
				}
				if err := try(c.draw(source{random, dtype, style, dev})); err != nil {
					t.Fatalf("%v, %v, -conformance.seed=%d: %v", dtype, style, *seed, err)
				}
			}
		}
	}
}

func (tr trial) run(ctx context.Context, d ops.Dispatcher, dev Device) error {
	all := make([][]array, dev.size())
	handles, given := make([]ops.Handle, len(tr.inputs)), make([][]*tensor.Tensor, len(tr.inputs))
	for i, in := range tr.inputs {
		for replica := range all {
			a := in.draw()
			t, err := a.tensor()
			if err != nil {
				return err
			}
			all[replica], given[i] = append(all[replica], a), append(given[i], t)
		}
		handles[i] = dev.put(d, given[i])
	}
	result := tr.issue(ops.On(d, dev.Name), handles)
	if tr.refused {
		if err := result.Wait(ctx); !errors.Is(err, errs.InvalidArgument) {
			return fmt.Errorf("got error %v, want an invalid argument", err)
		}
		return nil
	}
	for replica, h := range dev.components(d, result) {
		got, err := h.Value(ctx)
		if err == nil {
			err = tr.tolerance.compare(got, tr.want(all, replica), all[replica])
		}
		if err != nil {
			return fmt.Errorf("replica %d: %w\ninputs, by replica: %v", replica, err, given)
		}
	}
	for i, h := range handles {
		for replica, component := range dev.components(d, h) {
			got, err := component.Value(ctx)
			if err == nil {
				err = tolerance{}.compare(got, all[replica][i], nil)
			}
			if err != nil {
				return fmt.Errorf("replica %d: input %d, read after the op: %w", replica, i, err)
			}
		}
	}
	return nil
}

func (tr trial) want(all [][]array, replica int) array {
	if tr.across != nil {
		return tr.across(all, replica)
	}
	return tr.model(all[replica])
}

// A witness notes whether an op was issued, so that a case cannot stand in for
// an op that it does not run.
type witness struct {
	next ops.Dispatcher
	op   string
	seen bool
}

func (w *witness) Dispatch(call ops.Call) []ops.Handle {
	w.seen = w.seen || call.Op.Name() == w.op
	return w.next.Dispatch(call)
}
