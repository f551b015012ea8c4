package scenarios

import (
	"slices"
	"sync/atomic"

	"github.com/anishathalye/porcupine"

	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/stress/internal/trial"
	"github.com/troupe-engine/troupe/tensor"
)

const variableCount = 4

// A setAccess assigns its operand to some variables together or, if it lists none, is an access to one.
type setAccess struct {
	access
	assigned []int
	variable int
}

var registers = porcupine.Model{
	Init: func() any { return [variableCount]int64{} },
	Step: func(state, input, output any) (bool, any) {
		values, a := state.([variableCount]int64), input.(setAccess)
		for _, i := range a.assigned {
			values[i] = a.operand
		}
		if a.assigned != nil {
			return true, values
		}
		ok, value := register.Step(values[a.variable], a.access, output)
		values[a.variable] = value.(int64)
		return ok, values
	},
}

// assignTogether has clients assign overlapping sets of variables, listed in any order. Those that
// failed are left out of the history, so one that had any effect makes it wrong.
func (s *stage) assignTogether(arm func(bool), broken error) {
	setup := s.stream(s.Context(), s.Dice)
	variables := make([]ops.Variable, variableCount)
	for i := range variables {
		variables[i] = ops.NewVariable(setup, tensor.Int64)
		variables[i].Assign(setup, ops.Scalar(setup, int64(0)))
	}
	s.OK(setup.Sync(s.Context()), "Assign")

	var clock atomic.Int64
	histories := make([][]porcupine.Operation, 4)
	arm(true)
	s.Each(len(histories), func(client int, d *trial.Dice) {
		for range 20 {
			a, began := setAccess{access: access{trial.Pick(d, "read", "add"), d.Int64N(1e9)}, variable: d.IntN(variableCount)}, clock.Add(1)
			var value int64
			var ok bool
			if d.OneIn(3) {
				a.assigned = d.Perm(variableCount)[:d.Between(1, variableCount)]
				ok = s.assignAll(variables, a, d, broken)
			} else {
				value, ok = s.access(variables[a.variable], a.access, d, broken)
			}
			if ok {
				histories[client] = append(histories[client], porcupine.Operation{ClientId: client, Input: a, Call: began, Output: value, Return: clock.Add(1)})
			}
		}
	})
	s.checkLinearizable(registers, slices.Concat(histories...))
}

func (s *stage) assignAll(variables []ops.Variable, a setAccess, d *trial.Dice, broken error) bool {
	ctx, cancelled, wait := s.perhapsCancelled(d)
	defer wait()
	on := s.stream(ctx, d)
	var listed []ops.Variable
	for _, i := range a.assigned {
		listed = append(listed, variables[i])
	}
	err := ops.AssignAll(on, listed, slices.Repeat([]ops.Handle{ops.Scalar(on, a.operand)}, len(listed))).Wait(s.Context())
	s.Caused(err, "AssignAll", append(cancelled, broken, nil)...)
	return err == nil
}
