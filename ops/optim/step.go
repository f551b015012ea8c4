package optim

import (
	"math"

	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/wiring/opcore"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/ops/autodiff"
	"github.com/troupe-engine/troupe/tensor"
)

// Step calls losses once, and moves the parameters to lower the mean of what it returns: of
// all elements, on all replicas. So the replicas may each take some of a batch, or all of it.
// losses must issue its ops to the dispatcher that it is given, which places them on the
// parameters' device. A parameter that the losses do not depend on is left as it is.
//
// Step returns at once. Its handle will hold that mean, from before the update, when every
// variable has changed. If anything fails, or the mean or a gradient is not finite, none
// changes. Only a step that is cancelled may both fail and have been taken, whole, which
// [Optimizer.Steps] tells. Issue all steps to one stream, or each after the last has ended.
func (o *Optimizer) Step(d ops.Dispatcher, losses func(d ops.Dispatcher) ops.Handle) ops.Handle {
	switch {
	case o == nil || len(o.parameters) == 0:
		return ops.Fail(d, errs.Invalid("the optimiser is nil, or was not made by New"))
	case losses == nil:
		return ops.Fail(d, errs.Invalid("the function of the losses is nil"))
	}
	d = ops.On(d, o.steps.Handle().Device())
	tape := autodiff.NewTape(d)
	sources := make([]ops.Handle, len(o.parameters))
	// Reading everything first leaves the rest of a compiled step in one program.
	read := reader{tape, map[ops.Handle]ops.Handle{}}
	for i, p := range o.parameters {
		if sources[i] = p.value.Handle(); p.sharded {
			tape.Watch(sources[i])
		} else {
			tape.WatchShared(sources[i])
		}
		read.values[sources[i]] = p.value.Read(tape)
		for _, v := range p.state {
			read.values[v.Handle()] = v.Read(d)
		}
	}
	read.values[o.steps.Handle()] = o.steps.Read(d)
	// A failure after a step's last round can leave one process behind, with other parameters.
	even := opsInside.AssertAlike(d, read.values[o.steps.Handle()], "every process must have taken as many steps: restore the same state in all")
	for _, source := range sources {
		read.values[source] = ops.After(tape, read.values[source], even)
	}

	each := losses(read)
	mean := meanOverReplicas(tape, each)
	// The cast is no part of the target, which with each as an input would not count as shared.
	return o.update(d, read.values, ops.CastLike(d, mean, each), tape.Gradient(mean, sources...))
}

// A reader answers the reads of some variables with values that it has already.
type reader struct {
	next   ops.Dispatcher
	values map[ops.Handle]ops.Handle
}

func (r reader) Dispatch(call ops.Call) []ops.Handle {
	if call.Op != nil && opsInside.Traits(call.Op).Kind == opcore.ReadVariable && len(call.Inputs) == 1 {
		if value, ok := r.values[call.Inputs[0]]; ok {
			return []ops.Handle{value}
		}
	}
	return r.next.Dispatch(call)
}

// meanOverReplicas works in float64, in which any count is exact.
func meanOverReplicas(d ops.Dispatcher, losses ops.Handle) ops.Handle {
	sum := ops.AllReduce(d, ops.Sum(d, ops.Cast(d, losses, tensor.Float64)), collectives.Sum)
	count := ops.AllReduce(d, ops.Cast(d, ops.Size(d, losses), tensor.Float64), collectives.Sum)
	return ops.Div(d, sum, count)
}

func (o *Optimizer) update(d ops.Dispatcher, values map[ops.Handle]ops.Handle, loss ops.Handle, gradients []ops.Handle) ops.Handle {
	loss = ops.CheckNumerics(d, loss, "the mean loss")
	norm := o.normOf(d, gradients)
	if norm == (ops.Handle{}) {
		return ops.After(d, loss, ops.Fail(d, errs.Invalid("the losses depend on no parameter: issue their ops to the dispatcher that Step gives")))
	}
	norm = ops.CheckNumerics(d, ops.After(d, norm, loss), "the norm of the gradients")
	taken := values[o.steps.Handle()]
	s := moment{taken: ops.Cast(d, taken, tensor.Float64), scale: ops.Scalar(d, 1.0)}
	s.rate = o.rateAt(d, s.taken)
	if clip := o.config.Clip; clip > 0 {
		s.scale = ops.Div(d, ops.Scalar(d, clip), ops.Maximum(d, norm, ops.Scalar(d, clip)))
	}

	variables, next := []ops.Variable{o.steps}, []ops.Handle{ops.After(d, ops.Add(d, taken, ops.Scalar(d, int64(1))), norm)}
	move := o.config.Rule.at(d, s)
	for i, p := range o.parameters {
		value, gradient := values[p.value.Handle()], gradients[i]
		if gradient == (ops.Handle{}) {
			continue
		}
		if p.divided {
			value, gradient = ops.Split(d, value, 0), ops.Split(d, gradient, 0)
		}
		state := make([]ops.Handle, len(p.state))
		for j, v := range p.state {
			state[j] = values[v.Handle()]
		}
		if value = move(value, gradient, state, p.decays); p.divided {
			value = ops.AllGather(d, value)
		}
		variables, next = append(append(variables, p.value), p.state...), append(append(next, value), state...)
	}
	return ops.After(d, loss, ops.AssignAll(d, variables, next))
}

// normOf returns the float64 length of all gradients as one vector, or the zero Handle if there are none.
func (o *Optimizer) normOf(d ops.Dispatcher, gradients []ops.Handle) ops.Handle {
	var whole, pieces []ops.Handle
	for i, g := range gradients {
		if g == (ops.Handle{}) {
			continue
		}
		if squares := ops.Cast(d, ops.Sum(d, ops.Square(d, g)), tensor.Float64); o.parameters[i].sharded {
			pieces = append(pieces, squares)
		} else {
			whole = append(whole, squares)
		}
	}
	if len(pieces) > 0 {
		whole = append(whole, ops.AllReduce(d, ops.AddN(d, pieces...), collectives.Sum))
	}
	if len(whole) == 0 {
		return ops.Handle{}
	}
	return ops.Sqrt(d, ops.AddN(d, whole...))
}

func (o *Optimizer) rateAt(d ops.Dispatcher, step ops.Handle) ops.Handle {
	rate := ops.Reshape(d, ops.Cast(d, o.config.Rate(d, step), tensor.Float64))
	fits := ops.And(d, ops.GreaterEqual(d, rate, ops.Scalar(d, 0.0)), ops.LessEqual(d, rate, ops.Scalar(d, float64(math.MaxFloat32))))
	return ops.After(d, rate, ops.Assert(d, fits, "the learning rate must be finite and not negative"))
}
