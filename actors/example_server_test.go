package actors_test

import (
	"context"
	"fmt"
	"log"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/actors"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

// A Server keeps a model's weights, in a variable on its device.
type Server struct{ weights ops.Variable }

func NewServer(c *actors.Context, initial *tensor.Tensor) (*Server, error) {
	s := c.Stream()
	weights := ops.NewVariable(s, initial.DType(), initial.Shape()...)
	weights.Assign(s, ops.Const(s, initial))
	return &Server{weights}, nil
}

func (p *Server) Push(c *actors.Context, change *tensor.Tensor) (struct{}, error) {
	s := c.Stream()
	p.weights.AssignAdd(s, ops.Const(s, change)) // the call waits for its stream
	return struct{}{}, nil
}

func (p *Server) Pull(c *actors.Context, _ struct{}) (*tensor.Tensor, error) {
	return p.weights.Read(c.Stream()).Value(c)
}

// A parameter server takes changes from anyone, one at a time.
func Example_parameterServer() {
	ctx := context.Background()
	eng, err := troupe.New()
	check(err)
	defer eng.Close()
	sys, err := actors.New(eng)
	check(err)
	check(actors.Register(sys, NewServer))

	server, err := actors.Spawn[Server](ctx, sys, "weights", tensor.Vector([]float32{0, 10}))
	check(err)
	for range 3 {
		check(actors.Tell(ctx, server, (*Server).Push, tensor.Vector([]float32{1, -1})))
	}
	fmt.Println(actors.Call(ctx, server, (*Server).Pull, struct{}{}))
	// Output: float32[2] [3 7] <nil>
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
