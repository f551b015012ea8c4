package main

import (
	"fmt"
	"math"

	"github.com/troupe-engine/troupe/checkpoint"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/ops/autodiff"
	"github.com/troupe-engine/troupe/ops/graph"
	"github.com/troupe-engine/troupe/tensor"
)

const (
	side    = 28
	classes = 10
)

var widths = []int{side * side, 256, 128, classes}

// A model is the network and its optimiser, mirrored on every replica.
type model struct {
	parameters []parameter // each layer's weights, then its bias
	variables  checkpoint.Variables
}

type parameter struct {
	name            string
	shape           tensor.Shape
	value, velocity ops.Variable
}

// newModel returns a model whose variables have no values yet.
func newModel(d ops.Dispatcher) *model {
	m := &model{variables: checkpoint.Variables{}}
	add := func(name string, shape ...int) {
		p := parameter{name, shape, ops.NewVariable(d, tensor.Float32, shape...), ops.NewVariable(d, tensor.Float32, shape...)}
		m.parameters = append(m.parameters, p)
		m.variables[name], m.variables[name+".velocity"] = p.value, p.velocity
	}
	for layer := 1; layer < len(widths); layer++ {
		add(fmt.Sprintf("layer%d.weights", layer), widths[layer-1], widths[layer])
		add(fmt.Sprintf("layer%d.bias", layer), widths[layer])
	}
	return m
}

// initialize draws the weights so that a signal keeps its size through the ReLUs.
func (m *model) initialize(d ops.Dispatcher, seed uint64) {
	for i, p := range m.parameters {
		zeros := p.velocity.Assign(d, ops.Fill(d, number(d, 0), p.shape...))
		if len(p.shape) == 1 {
			p.value.Assign(d, zeros)
			continue
		}
		noise := ops.RandomNormal(d, tensor.Float32, p.shape, seed*uint64(len(m.parameters))+uint64(i))
		p.value.Assign(d, ops.Mul(d, noise, number(d, math.Sqrt(2/float64(p.shape[0])))))
	}
}

func number(d ops.Dispatcher, v float64) ops.Handle { return ops.Scalar(d, float32(v)) }

func (m *model) read(d ops.Dispatcher) (values []ops.Handle) {
	for _, p := range m.parameters {
		values = append(values, p.value.Read(d))
	}
	return values
}

func logits(d ops.Dispatcher, values []ops.Handle, images ops.Handle) ops.Handle {
	x := ops.Mul(d, ops.Cast(d, ops.Reshape(d, images, -1, side*side), tensor.Float32), number(d, 1.0/255))
	for i := 0; i < len(values); i += 2 {
		if i > 0 {
			x = ops.ReLU(d, x)
		}
		x = ops.BiasAdd(d, ops.MatMul(d, x, values[i]), values[i+1])
	}
	return x
}

// step learns from the examples at rows, by gradient descent with momentum. It
// returns each replica's part of their mean loss.
func (m *model) step(d ops.Dispatcher, data examples, rows, rate ops.Handle, momentum float64) ops.Handle {
	mine := ops.Split(d, rows, 0)
	images, labels := ops.Gather(d, ops.Const(d, data.images), mine, 0), ops.Gather(d, ops.Const(d, data.labels), mine, 0)

	values := m.read(d)
	tape := autodiff.NewTape(d)
	tape.WatchShared(values...) // so every replica gets the gradient of the whole batch
	losses := ops.SoftmaxCrossEntropy(tape, logits(tape, values, images), labels)
	loss := ops.Div(tape, ops.Sum(tape, losses), ops.Cast(tape, ops.Size(tape, rows), tensor.Float32))

	var variables []ops.Variable
	var next []ops.Handle
	for i, gradient := range tape.Gradient(loss, values...) {
		p := m.parameters[i]
		velocity := ops.MulAdd(d, p.velocity.Read(d), number(d, momentum), gradient)
		variables = append(variables, p.velocity, p.value)
		next = append(next, velocity, ops.MulAdd(d, velocity, ops.Neg(d, rate), values[i]))
	}
	ops.AssignAll(d, variables, next) // a step that fails changes no variable
	return loss
}

// compile returns step as a function of the rows and the rate. It gives the same
// bits, but reaches each replica as one message and reuses its buffers.
func (m *model) compile(data examples, batch int, momentum float64) (*graph.Function, error) {
	params := []ops.Spec{{DType: tensor.Int32, Shape: tensor.Shape{batch}}, {DType: tensor.Float32}}
	return graph.Trace("step", params, func(d ops.Dispatcher, args []ops.Handle) []ops.Handle {
		return []ops.Handle{m.step(d, data, args[0], args[1], momentum)}
	})
}

// accuracy returns the fraction of data that the model gets right, as a float64.
func (m *model) accuracy(d ops.Dispatcher, data examples) ops.Handle {
	guesses := ops.ArgMax(d, logits(d, m.read(d), ops.Const(d, data.images)), 1)
	right := ops.Equal(d, guesses, ops.Cast(d, ops.Const(d, data.labels), tensor.Int64))
	return ops.Mean(d, ops.Cast(d, right, tensor.Float64))
}
