package graph_test

import (
	"context"
	"fmt"
	"sync"
	"testing"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/testkit/enginetest"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/ops/graph"
	"github.com/troupe-engine/troupe/tensor"
)

func described(h ops.Handle) string {
	spec, err := graph.Inferred(h)
	if err != nil {
		return err.Error()
	}
	return spec.String()
}

func TestAParameterReportsItsShape(t *testing.T) {
	f, g := enginetest.New(t), new(graph.Graph)
	for _, spec := range specs(scalar, floats(2, 4), floats(2, unknown)) {
		x := g.Param("x", spec)
		equal(t, "spec", described(x), spec.String())
		equal(t, "shape", must(x.Shape(t.Context())).String(), spec.Shape.String())
		equal(t, "type", must(x.DType(t.Context())), tensor.Float32)
	}
	x := g.Param("y", anyRank)
	equal(t, "printed", x.String(), `<float32[...] from node "y">`)
	f.Is(errOf(x.Shape(t.Context())), troupe.ErrFailedPrecondition, "rank", `"y"`)
	f.Is(errOf(x.Value(t.Context())), troupe.ErrFailedPrecondition, `"y"`)
	for _, bad := range specs(ops.Spec{}, floats(-2), floats(make([]int, 17)...)) {
		f.Fails(g.Param("bad", bad), troupe.ErrInvalidArgument, `"bad"`)
	}
}

func TestNodesGetDistinctNamesUntilTheyAreFinished(t *testing.T) {
	f, g := enginetest.New(t), new(graph.Graph)
	x := g.Param("n_1", scalar)
	a, b, c := ops.Neg(g.Named("n"), x), ops.Neg(g.Named("n"), x), ops.Neg(g, x)
	for h, want := range map[ops.Handle]string{a: "n", b: "n_2", c: "Neg"} {
		equal(t, "name", graph.NodeOf(h).Name(), want)
		equal(t, "the node of that name", must(g.Node(want)), graph.NodeOf(h))
	}
	f.OK(g.Rename(b, "minus"))
	f.Is(errOf(g.Node("n_2")), troupe.ErrNotFound, `"n_2"`)
	fn := must(g.Function("f", handles{x}, handles{b}))
	equal(t, "name in the function", graph.NodeOf(fn.Results()[0]).Name(), "minus")
	f.Is(g.Rename(b, "late"), troupe.ErrFailedPrecondition, `"minus"`, "finished")
	f.OK(g.Rename(a, "unused"))
	f.Is(new(graph.Graph).Rename(a, "other"), troupe.ErrInvalidArgument)
}

func TestAnOpThatDoesNotFitAddsNoNode(t *testing.T) {
	f, g := enginetest.New(t), new(graph.Graph)
	a, b := g.Param("a", floats(2)), g.Param("b", floats(3))
	f.OK(g.Err())
	sum := ops.Add(g, a, b)
	f.Fails(ops.Neg(g, sum), troupe.ErrInvalidArgument, "[2]", "[3]")
	equal(t, "nodes", len(g.Nodes()), 2)
	f.Is(g.Err(), troupe.ErrInvalidArgument, "Add")
	f.Is(errOf(g.Function("f", handles{a, b}, handles{sum})), troupe.ErrInvalidArgument, "Add")
	f.Is(errOf(graph.Trace("f", specs(floats(2), floats(3)), func(d ops.Dispatcher, in handles) handles {
		ops.Add(d, in[0], in[1])
		return in
	})), troupe.ErrInvalidArgument, "Add")
	f.Holds(must(g.Function("f", handles{a}, handles{ops.Neg(g, a)})).Call(f.S, vec(f.S, 1, 2))[0], "[-1 -2]")
}

func TestShapesAreInferredWithoutRunning(t *testing.T) {
	g := new(graph.Graph)
	product := func(a, b ops.Spec) ops.Handle { return ops.MatMul(g, g.Param("a", a), g.Param("b", b)) }
	lengths := func(list ...int64) ops.Handle { return ops.Const(g, tensor.Vector(list)) }
	x, rows := g.Param("x", anyRank), g.Param("rows", floats(unknown, 3))
	for h, want := range map[ops.Handle]string{
		product(floats(3, 2), floats(2, 4)):                                "float32[3 4]",
		product(floats(3, 2), anyRank):                                     "float32[3 ?]",
		product(floats(unknown, 2), floats(2, 4)):                          "float32[? 4]",
		product(anyRank, anyRank):                                          "float32[? ?]",
		ops.ReshapeDynamic(g, x, lengths(1, 6)):                            "float32[1 6]",
		ops.FillDynamic(g, num(g, 5), lengths(1, 1, 6)):                    "float32[1 1 6]",
		ops.ReshapeDynamic(g, x, ops.Mul(g, lengths(1, 2), lengths(2, 3))): "float32[2 6]",
		ops.ReshapeDynamic(g, x, ops.ShapeOf(g, vec(g, 1, 2))):             "float32[2]",
		ops.ReshapeDynamic(g, x, ops.ShapeOf(g, rows)):                     "float32[? ?]",
		ops.AllGather(g, vec(g, 1)):                                        "float32[?]",
		ops.AllReduce(g, rows, collectives.Sum):                            "float32[? 3]",
	} {
		equal(t, "inferred", described(h), want)
	}
	enginetest.New(t).Fails(product(floats(3, 2), floats(3, 4)), troupe.ErrInvalidArgument, "[3 2]", "[3 4]")
}

func TestNodesReportTheirInputsAndOutputs(t *testing.T) {
	g := new(graph.Graph)
	x := g.Param("source", floats(10, 1))
	for range 4 {
		x = ops.AddN(g, x)
	}
	nodes := g.Nodes()
	equal(t, "nodes", len(nodes), 5)
	for i, n := range nodes[1:] {
		equal(t, "op", n.Op().Name(), "AddN")
		equal(t, "properties", fmt.Sprint(n.InputSpecs(), n.OutputSpecs()), "[float32[10 1]] [float32[10 1]]")
		equal(t, "input", n.Inputs()[0], nodes[i].Outputs()[0])
		n.OutputSpecs()[0].Shape[0] = 7 // a copy
	}
	equal(t, "adding to a variable is stateful", must(ops.Lookup("AssignAddVariable")).Def().Stateful, true)
	equal(t, "identity is stateful", must(ops.Lookup("Identity")).Def().Stateful, false)
}

func TestAnyHandleCanBeAParameter(t *testing.T) {
	f, g := enginetest.New(t), new(graph.Graph)
	x := g.Param("x", scalar)
	length := ops.Const(g, tensor.Vector([]int32{2}))
	doubled := ops.Add(g, x, x)
	y := ops.FillDynamic(g, doubled, length)
	fn := must(g.Function("f", handles{length, doubled}, handles{y, ops.Cast(g, ops.Size(g, y), tensor.Int32)}))
	got := fn.Call(f.S, ops.Const(f.S, tensor.Vector([]int32{3})), num(f.S, 5))
	f.Holds(got[0], "[5 5 5]")
	f.Holds(got[1], "3")
	f.Is(errOf(g.Function("f", nil, handles{y})), troupe.ErrInvalidArgument, `parameter "x" is needed`)
	f.Is(errOf(g.Function("f", handles{x, x}, handles{y})), troupe.ErrInvalidArgument, "twice")
}

func TestManyGoroutinesBuildOneGraph(t *testing.T) {
	f, g := enginetest.New(t), new(graph.Graph)
	outside := num(f.S, 1)
	var builders sync.WaitGroup
	for range 8 {
		builders.Go(func() {
			for range 20 {
				h := ops.Neg(g.Named("n"), outside)
				if err := g.Rename(h, "m"); err != nil || g.Graphviz() == "" {
					t.Error(err)
				}
			}
		})
	}
	builders.Wait()
	names := map[string]bool{}
	for _, n := range g.Nodes() {
		names[n.Name()] = true
	}
	equal(t, "distinct names, with one for the capture", len(names), 161)
}

func TestMistakesAreErrors(t *testing.T) {
	f := enginetest.New(t)
	var g *graph.Graph
	var fn *graph.Function
	identity := func(_ ops.Dispatcher, in handles) handles { return in }
	for i, err := range []error{
		g.Param("x", scalar).Wait(context.Background()), num(g, 1).Wait(t.Context()), ops.Neg(g, num(f.S, 1)).Wait(t.Context()),
		g.Err(), g.Rename(ops.Handle{}, "x"), errOf(g.Node("x")), errOf(g.MarshalText()), errOf(g.Function("f", nil, nil)),
		fn.Call(f.S)[0].Wait(t.Context()), new(graph.Function).Call(f.S)[0].Wait(t.Context()), errOf(fn.MarshalText()), errOf(fn.Rewrite(nil)),
		trace(t, specs(scalar), identity).Call(nil, num(f.S, 1))[0].Wait(t.Context()),
		trace(t, nil, func(d ops.Dispatcher, _ handles) handles { return handles{num(d, 1)} }).Call(f.S, num(f.S, 1))[0].Wait(t.Context()),
		errOf(graph.Trace("", specs(scalar), identity)), errOf(graph.Trace("f", nil, identity)), errOf(graph.Trace("f", nil, nil)),
		errOf(graph.Trace("f", nil, func(ops.Dispatcher, handles) handles { return handles{{}} })),
		errOf(graph.Trace("f", nil, func(d ops.Dispatcher, _ handles) handles { return handles{d.(*graph.Graph).Param("x", scalar)} })),
		errOf(graph.Inferred(num(f.S, 1))), errOf(graph.Inferred(ops.Handle{})), num(ops.On(nil, "CPU:0"), 1).Wait(t.Context()),
		new(graph.Library).Add(nil), (*graph.Library)(nil).Remove("f"), (*graph.Optimizers)(nil).Add(graph.Optimizer{}),
	} {
		t.Run(fmt.Sprint(i), func(t *testing.T) { (&fixture{TB: t}).Is(err, troupe.ErrInvalidArgument) })
	}
	n := graph.NodeOf(ops.Handle{})
	equal(t, "a nil node", fmt.Sprint(n.Name(), n.Inputs(), n.OutputSpecs(), g.Nodes(), fn.Kept(), fn.Params()), "[] [] [] [] []")
}
