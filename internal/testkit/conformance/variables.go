package conformance

import (
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

var variableCases = []opCase{
	{"CreateVariable", allTypes, updating(ops.Variable.Assign, second)},
	{"AssignVariable", allTypes, updating(ops.Variable.Assign, second)},
	{"ReadVariable", allTypes, updating(ops.Variable.Assign, second)},
	{"AssignAddVariable", numberTypes, updating(ops.Variable.AssignAdd, add)},
	{"AssignSubVariable", numberTypes, updating(ops.Variable.AssignSub, subtract)},
	{"troupe.AssignAll", allTypes, updating(assignAmongOthers, second)},
	{"PackVariables", allTypes, drawPacked},
	{"DestroyVariable", allTypes, drawDestroy},
}

func assignAmongOthers(v ops.Variable, d ops.Dispatcher, x ops.Handle) ops.Handle {
	other := ops.NewVariable(d, tensor.Int32)
	return ops.AssignAll(d, []ops.Variable{other, v}, []ops.Handle{ops.Scalar(d, int32(1)), x})
}

func second(_, b float64) float64 { return b }

// updating draws a variable that is assigned, updated and then read.
func updating(update func(ops.Variable, ops.Dispatcher, ops.Handle) ops.Handle, f func(old, x float64) float64) func(source) trial {
	return func(s source) trial {
		tr := alike(nil, f)(s)
		tr.issue = func(d ops.Dispatcher, in []ops.Handle) ops.Handle {
			v := ops.NewVariable(d, s.dtype, tr.inputs[0].shape...)
			v.Assign(d, in[0])
			update(v, d, in[1])
			return v.Read(d)
		}
		return tr
	}
}

func drawDestroy(s source) trial {
	x := s.input(s.shape(0))
	return trial{
		inputs: []input{x},
		issue: func(d ops.Dispatcher, in []ops.Handle) ops.Handle {
			v := ops.NewVariable(d, s.dtype, x.shape...)
			v.Assign(d, in[0])
			return v.Destroy(d)
		},
		model: func([]array) array { return scalarOf(tensor.Bool, 1) },
	}
}

func drawPacked(s source) trial {
	x := s.input(s.shape(0))
	return trial{
		inputs: []input{x},
		issue: func(d ops.Dispatcher, in []ops.Handle) ops.Handle {
			v := ops.NewVariable(d, s.dtype, x.shape...)
			v.Assign(d, in[0])
			return ops.PackVariables(d, v).Read(d)
		},
		model:   func(in []array) array { return in[0] },
		refused: len(s.device.Replicas) > 0,
	}
}
