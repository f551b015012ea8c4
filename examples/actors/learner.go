package main

import (
	"github.com/troupe-engine/troupe/actors"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

// The data is so many points on the line y = 3x + 2, with x from 0 to 1.
const points = 1200

// A Plan is what each learner is started with.
type Plan struct {
	Server  actors.Ref[Server]
	CrashAt int // the step at which the last learner panics, once
}

// A Learner works out the gradient on its share of the points.
type Learner struct {
	Plan
	x, y *tensor.Tensor
}

// NewLearner is called again after a panic.
func NewLearner(_ *actors.Context, plan Plan) (*Learner, error) { return &Learner{Plan: plan}, nil }

func (l *Learner) load(r *collectives.Rank) {
	var x, y []float64
	for i := r.ID(); i < points; i += r.Size() {
		x = append(x, float64(i)/points)
		y = append(y, 3*float64(i)/points+2)
	}
	l.x, l.y = tensor.Vector(x), tensor.Vector(y)
}

// A Report is a learner's reply to a step.
type Report struct {
	Loss     float64
	Restarts int
}

// Learn makes one step, with all the other learners.
func (l *Learner) Learn(c *actors.Context, step int) (Report, error) {
	r := c.Rank()
	if l.x == nil {
		l.load(r)
	}
	if step == l.CrashAt && r.ID() == r.Size()-1 && c.Restarts() == 0 {
		panic("a bug in the learner")
	}
	model, err := actors.Call(c, l.Server, (*Server).Pull, struct{}{})
	if err != nil {
		return Report{}, err
	}
	sums, err := l.sums(c, model)
	if err == nil {
		err = collectives.AllReduce(c, r, sums, sums, collectives.Sum)
	}
	if err != nil {
		return Report{}, err
	}
	if r.ID() == 0 {
		_, err = actors.Call(c, l.Server, (*Server).Push, Update{step, Line{2 * sums[0] / points, 2 * sums[1] / points}})
	}
	return Report{sums[2] / points, c.Restarts()}, err
}

// sums adds up, on the learner's own device, each point's miss times x, its miss, and its squared miss.
func (l *Learner) sums(c *actors.Context, model Line) ([]float64, error) {
	s := c.Stream()
	x := ops.Const(s, l.x)
	guess := ops.Add(s, ops.Mul(s, x, ops.Scalar(s, model.Slope)), ops.Scalar(s, model.Intercept))
	miss := ops.Sub(s, guess, ops.Const(s, l.y))
	var sums []float64
	for _, terms := range []ops.Handle{ops.Mul(s, miss, x), miss, ops.Square(s, miss)} {
		value, err := ops.Sum(s, terms).Value(c)
		if err != nil {
			return nil, err
		}
		sum, err := tensor.Item[float64](value)
		if err != nil {
			return nil, err
		}
		sums = append(sums, sum)
	}
	return sums, nil
}
