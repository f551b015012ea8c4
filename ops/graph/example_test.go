package graph_test

import (
	"context"
	"fmt"
	"log"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/ops/graph"
	"github.com/troupe-engine/troupe/tensor"
)

func ExampleTrace() {
	ctx := context.Background()
	eng, err := troupe.New(troupe.WithCPUs(2))
	if err != nil {
		log.Fatal(err)
	}
	defer eng.Close()
	par, err := eng.Parallel("CPU:0", "CPU:1")
	if err != nil {
		log.Fatal(err)
	}

	body := func(d ops.Dispatcher, args []ops.Handle) []ops.Handle {
		return []ops.Handle{ops.AllReduce(d, ops.Square(d, args[0]), collectives.Sum)}
	}
	f, err := graph.Trace("sum of squares", []ops.Spec{{DType: tensor.Float32}}, body)
	if err != nil {
		log.Fatal(err)
	}

	s := eng.Stream(ctx).On(par)
	x := ops.Pack(s, ops.Scalar(s, float32(3)), ops.Scalar(s, float32(-2)))
	fmt.Println(body(s, []ops.Handle{x})[0].Value(ctx)) // op by op
	fmt.Println(f.Call(s, x)[0].Value(ctx))             // compiled
	// Output:
	// float32 13 <nil>
	// float32 13 <nil>
}

func ExampleGraph() {
	var g graph.Graph
	images := g.Param("images", ops.Spec{DType: tensor.Float32, Shape: tensor.Shape{tensor.Unknown, 784}})
	weights := g.Param("weights", ops.Spec{DType: tensor.Float32, Shape: tensor.Shape{784, 10}})
	fmt.Println(ops.MatMul(g.Named("logits"), images, weights))
	ops.MatMul(&g, weights, weights)
	fmt.Println(g.Err())
	// Output:
	// <float32[? 10] from node "logits">
	// MatMul: float32[784 10] x float32[784 10]: the inner lengths 10 and 784 differ (at example_test.go:49)
}

func ExampleFunction_Rewrite() {
	f, err := graph.ParseFunction([]byte(`troupe graph 1
		param x float32[2 ?]
		node y = Mul(x x) @ "CPU:1"
		function square(x) returns (y)
		end unchecked`))
	if err != nil {
		log.Fatal(err)
	}
	f, err = f.Rewrite(func(d ops.Dispatcher, n *graph.Node, inputs []ops.Handle) []ops.Handle {
		if n.Op().Name() == "Mul" && inputs[0] == inputs[1] {
			return []ops.Handle{ops.Square(d, inputs[0])}
		}
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	text, _ := f.MarshalText()
	fmt.Printf("%s", text)
	// Output:
	// troupe graph 1
	// param x float32[2 ?]
	// node y = Square(x) @ "CPU:1"
	// function square(x) returns (y)
	// end 0134b1af
}
