package checkpoint_test

import (
	"fmt"
	"testing"

	"github.com/troupe-engine/troupe/checkpoint"
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/testkit/enginetest"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

// A model has a mirrored variable, and two sharded ones that divide unevenly.
type model struct {
	w, rows, columns ops.Variable
	vars             checkpoint.Variables
}

func newModel(d ops.Dispatcher) model {
	m := model{
		w:       ops.NewVariable(d, tensor.Float32, 2),
		rows:    ops.NewShardedVariable(d, tensor.Int32, tensor.Shape{7}, 0),
		columns: ops.NewShardedVariable(d, tensor.Float32, tensor.Shape{2, 3}, -1),
	}
	m.vars = checkpoint.Variables{"a/w": m.w, "rows": m.rows, "columns": m.columns}
	return m
}

func modelState() *checkpoint.Checkpoint {
	return &checkpoint.Checkpoint{Step: 4, Tensors: tensors{
		"a/w":     tensor.Vector([]float32{7, 8}),
		"rows":    tensor.Vector([]int32{0, 1, 2, 3, 4, 5, 6}),
		"columns": must(tensor.New([]float32{1, 2, 3, 4, 5, 6}, 2, 3)),
	}}
}

func TestVariablesRestoreOntoAnyNumberOfReplicas(t *testing.T) {
	enginetest.BothModes(t, func(f *enginetest.Fixture) {
		from, state, file := newModel(f.SP), modelState(), tempFile(f)
		from.w.Assign(f.SP, ops.Const(f.SP, state.Tensors["a/w"]))
		from.rows.Assign(f.SP, ops.Split(f.SP, ops.Const(f.SP, state.Tensors["rows"]), 0))
		from.columns.Assign(f.SP, ops.Split(f.SP, ops.Const(f.SP, state.Tensors["columns"]), 1))
		f.OK(checkpoint.Save(f.Context(), file, must(from.vars.Capture(f.Context(), f.S, 4))))
		loads(f, file, state)

		for device, want := range map[string][2]string{
			"CPU:3":                               {"[7 8]", "[0 1 2 3 4 5 6]"},
			f.Parallel("CPU:0", "CPU:1", "CPU:2"): {"{[7 8], [7 8], [7 8]}", "{[0 1 2], [3 4], [5 6]}"},
			f.Parallel(f.P, "CPU:2", "CPU:3"):     {"{{[7 8], [7 8]}, [7 8], [7 8]}", "{{[0 1], [2 3]}, [4 5], [6]}"},
		} {
			to := newModel(f.S.On(device))
			f.OK(to.vars.Restore(f.Context(), f.SP, must(checkpoint.Load(f.Context(), file)))) // f.SP is placed elsewhere
			f.Holds(to.w.Read(f.S), want[0])
			f.Holds(to.rows.Read(f.S), want[1])
			same(f, must(to.vars.Capture(f.Context(), f.SP, 4)), state)
		}
		f.OK(f.S.Sync(f.Context()))
	})
}

func TestACaptureIsNoCopyAndLaterUpdatesLeaveItAlone(t *testing.T) {
	f := enginetest.New(t)
	m, state := newModel(f.SP), modelState()
	f.OK(m.vars.Restore(t.Context(), f.S, state))
	c := must(m.vars.Capture(t.Context(), f.S, 4))
	f.Holds(m.w.AssignAdd(f.S, enginetest.Vec(f.S, 1, 1)), "{[8 9], [8 9]}")
	same(t, c, modelState())
	if c.Tensors["a/w"] != state.Tensors["a/w"] {
		t.Error("the mirrored variable was copied")
	}
}

func TestWhatHasNoSingleValueIsNotCaptured(t *testing.T) {
	f := enginetest.New(t)
	m := newModel(f.SP)
	capture := func(v ops.Variable) error {
		return failure(checkpoint.Variables{"v": v}.Capture(t.Context(), f.S, 0))
	}
	is(t, capture(m.w), errs.FailedPrecondition, `variable "v"`, "never been assigned")
	is(t, capture(ops.Variable{}), errs.InvalidArgument, `variable "v"`)
	f.OK(m.vars.Restore(t.Context(), f.S, modelState()))
	is(t, capture(ops.NewShardedVariable(f.SP, tensor.Int32, tensor.Shape{7}, 1)), errs.InvalidArgument, "axis 1")
	m.w.Assign(f.SP, ops.Pack(f.SP, enginetest.Vec(f.S, 1, 2), enginetest.Vec(f.S, 1, 3)))
	is(t, capture(m.w), errs.InvalidArgument, `variable "v"`, "CPU:0 and CPU:1 hold different")
}

func TestACheckpointThatDoesNotFitChangesNoVariable(t *testing.T) {
	f := enginetest.New(t)
	m := newModel(f.SP)
	f.OK(m.vars.Restore(t.Context(), f.S, modelState()))
	bad := modelState()
	bad.Tensors["a/w"] = tensor.Vector([]float32{0, 0}) // would be assigned first
	for _, rows := range []*tensor.Tensor{
		must(tensor.Zeros(tensor.Int32, 8)), must(tensor.Zeros(tensor.Int32, 7, 1)), must(tensor.Zeros(tensor.Int64, 7)),
	} {
		bad.Tensors["rows"] = rows
		is(t, m.vars.Restore(t.Context(), f.S, bad), errs.InvalidArgument, `variable "rows"`, "int32[7]", fmt.Sprint(rows.Shape()))
	}
	bad.Tensors["rows"] = nil
	is(t, m.vars.Restore(t.Context(), f.S, bad), errs.InvalidArgument, `variable "rows"`)
	delete(bad.Tensors, "rows")
	is(t, m.vars.Restore(t.Context(), f.S, bad), errs.NotFound, `variable "rows"`)
	is(t, m.vars.Restore(t.Context(), f.S, nil), errs.InvalidArgument, "nil")
	is(t, m.vars.Restore(t.Context(), nil, modelState()), errs.InvalidArgument, "nil")
	same(t, must(m.vars.Capture(t.Context(), f.S, 4)), modelState())
}

func TestARestoreThatFailsChangesNoVariableOfTheDevice(t *testing.T) {
	enginetest.BothModes(t, func(f *enginetest.Fixture) {
		m, next := newModel(f.SP), modelState()
		f.OK(m.vars.Restore(f.Context(), f.S, modelState()))
		f.OK(m.rows.Destroy(f.S).Wait(f.Context()))
		next.Tensors["a/w"] = tensor.Vector([]float32{0, 0})
		is(f, m.vars.Restore(f.Context(), f.S, next), errs.NotFound, `variable "rows"`)
		f.Holds(m.w.Read(f.S), "{[7 8], [7 8]}")
	})
}

func TestRestoreTakesSeveralDevicesAndAVariableWithTwoNames(t *testing.T) {
	f := enginetest.New(t)
	m, state := newModel(f.SP), modelState()
	here, there := ops.NewVariable(f.S, tensor.Float32, 2), ops.NewVariable(f.S.On("CPU:1"), tensor.Float32, 2)
	for name, v := range (checkpoint.Variables{"tied": m.w, "count": here, "packed": ops.PackVariables(f.S, there)}) {
		m.vars[name], state.Tensors[name] = v, state.Tensors["a/w"]
	}
	f.OK(m.vars.Restore(t.Context(), f.S, state))
	f.Holds(m.w.Read(f.S), "{[7 8], [7 8]}")
	f.Holds(here.Read(f.S), "[7 8]")
	f.Holds(there.Read(f.S), "[7 8]")
}
