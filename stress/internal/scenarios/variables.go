package scenarios

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/anishathalye/porcupine"

	"github.com/troupe-engine/troupe/devices"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/stress/internal/trial"
	"github.com/troupe-engine/troupe/tensor"
)

// An access is an op on a variable. Each returns the value that it leaves.
type access struct {
	op      string
	operand int64
}

var register = porcupine.Model{
	Init: func() any { return int64(0) },
	Step: func(state, input, output any) (bool, any) {
		value := state.(int64)
		switch a := input.(access); a.op {
		case "assign":
			value = a.operand
		case "add":
			value += a.operand
		}
		return output == value, value
	},
}

func variables(t *trial.Trial) {
	s := newStage(t)
	s.checkHistory(s.perhapsFlaky())
}

// perhapsFlaky may give the stage a replica that often fails with broken, while it is armed.
func (s *stage) perhapsFlaky() (arm func(bool), broken error) {
	var armed atomic.Bool
	broken, hookDice := s.Fault(), s.Fork()
	if s.OneIn(2) {
		s.parallel = s.withFlakyReplica("FLAKY:0", s.Dice, func(*devices.Call) error {
			if hookDice.Dawdle(); armed.Load() && hookDice.OneIn(6) {
				s.Injected(1)
				return broken
			}
			return nil
		})
	}
	return armed.Store, broken
}

// checkHistory has clients share a variable, whose device may fail with broken
// while it is armed. The ops that failed are left out of the history, so one that
// had any effect makes it wrong.
func (s *stage) checkHistory(arm func(bool), broken error) {
	t := s.Trial
	setup := s.stream(t.Context(), t.Dice)
	v := ops.NewVariable(setup, tensor.Int64)
	t.OK(v.Assign(setup, ops.Scalar(setup, int64(0))).Wait(t.Context()), "Assign")

	var clock atomic.Int64
	histories := make([][]porcupine.Operation, 5)
	record := func(client int, a access, d *trial.Dice) {
		began := clock.Add(1)
		if value, ok := s.access(v, a, d, broken); ok {
			histories[client] = append(histories[client], porcupine.Operation{ClientId: client, Input: a, Call: began, Output: value, Return: clock.Add(1)})
		}
	}
	arm(true)
	t.Each(len(histories)-1, func(client int, d *trial.Dice) {
		for range 20 {
			record(client, access{trial.Pick(d, "read", "read", "add", "add", "assign"), d.Int64N(1e9)}, d)
		}
	})
	arm(false)
	record(len(histories)-1, access{op: "read"}, t.Dice)
	s.checkLinearizable(register, slices.Concat(histories...))
}

func (s *stage) checkLinearizable(model porcupine.Model, history []porcupine.Operation) {
	if !porcupine.CheckOperations(model, history) {
		var text strings.Builder
		for _, op := range history {
			fmt.Fprintf(&text, "\nfrom %d to %d: %v gave %v", op.Call, op.Return, op.Input, op.Output)
		}
		s.Failf("no order of the ops on variables gives this history:%s", &text)
	}
}

// access reports whether the op succeeded, and checks that the replicas agree.
func (s *stage) access(v ops.Variable, a access, d *trial.Dice, broken error) (value int64, ok bool) {
	ctx, cancelled, wait := s.perhapsCancelled(d)
	defer wait()
	var h ops.Handle
	switch on := s.stream(ctx, d); a.op {
	case "assign":
		h = v.Assign(on, ops.Scalar(on, a.operand))
	case "add":
		h = v.AssignAdd(on, ops.Scalar(on, a.operand))
	default:
		h = v.Read(on)
	}
	if err := h.Wait(s.Context()); err != nil {
		s.Caused(err, "an op on a variable", append(cancelled, broken)...)
		return 0, false
	}
	got, err := read[int64](s.Context(), h)
	if err != nil {
		s.Failf("after %v the replicas of a variable hold %v: %w", a, h, err)
		return 0, false
	}
	return got[0], true
}
