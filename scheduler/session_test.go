package scheduler_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"sync"
	"testing"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/testkit/enginetest"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/ops/graph"
	"github.com/troupe-engine/troupe/scheduler"
	"github.com/troupe-engine/troupe/tensor"
)

type feeds = map[ops.Handle]ops.Handle

var int32Scalar = ops.Spec{DType: tensor.Int32}

// fetch returns one result, or a handle with the run's error.
func fetch(session *scheduler.Session, s *scheduler.Stream, fed feeds, h ops.Handle, targets ...ops.Handle) ops.Handle {
	got, err := session.Run(s, scheduler.Request{Feeds: fed, Fetches: []ops.Handle{h}, Targets: targets})
	if err != nil {
		return ops.Fail(new(graph.Graph), err)
	}
	return got[0]
}

func ExampleSession() {
	ctx := context.Background()
	eng, err := troupe.New()
	if err != nil {
		log.Fatal(err)
	}
	defer eng.Close()

	g := new(graph.Graph)
	x := g.Param("x", ops.Spec{DType: tensor.Int32})
	y := ops.Add(g, x, ops.Scalar(g, int32(2)))
	session := scheduler.NewSession(g)

	s := eng.Stream(ctx)
	fmt.Println(session.Run(s, scheduler.Request{
		Feeds:   map[ops.Handle]ops.Handle{x: ops.Scalar(s, int32(3))},
		Fetches: []ops.Handle{y, ops.Neg(g, y)}, // the graph may go on growing
	}))
	// Output: [int32 5 int32 -5] <nil>
}

func TestASessionSeesItsGraphGrow(t *testing.T) {
	enginetest.BothModes(t, func(f *enginetest.Fixture) {
		g := new(graph.Graph)
		session := scheduler.NewSession(g)
		x, two := g.Param("x", int32Scalar), ops.Scalar(g, int32(2))
		sum := ops.Add(g, x, two)
		value := func(v int32) ops.Handle { return ops.Scalar(f.S, v) }
		f.Holds(fetch(session, f.S, feeds{x: value(3)}, sum), "5")
		negated := ops.Neg(g, sum)
		f.Holds(fetch(session, f.S, feeds{x: value(7)}, negated), "-9")

		f.Holds(fetch(session, f.S, feeds{sum: value(4)}, negated), "-4")
		f.Holds(fetch(session, f.S, feeds{x: value(1), two: value(10)}, negated), "-11")
		f.Holds(fetch(session, f.S, feeds{x: value(1)}, x), "1")
		f.Holds(fetch(session, f.SP, feeds{x: ops.Pack(f.SP, value(1), value(2))}, ops.AllReduce(g, sum, collectives.Sum)), "{7, 7}")
	})
}

func TestASessionRunsOnlyWhatIsNeeded(t *testing.T) {
	f, g := enginetest.New(t), new(graph.Graph)
	v := ops.NewVariable(f.S, tensor.Int32)
	v.Assign(f.S, ops.Scalar(f.S, int32(0)))
	one := ops.Scalar(g, int32(1))
	bump, read := v.AssignAdd(g, one), v.Read(g)
	never := ops.Assert(g, ops.Scalar(g, false), "not asked for")
	unfed := ops.Neg(g, g.Param("unfed", int32Scalar))
	session := scheduler.NewSession(g, graph.Without(graph.AllPasses))

	f.Holds(fetch(session, f.S, nil, read), "0")
	f.Holds(fetch(session, f.S, nil, read, bump), "1")
	got, err := session.Run(f.S, scheduler.Request{Targets: []ops.Handle{bump}})
	if f.OK(err); len(got) != 0 {
		t.Errorf("a run with no fetches gave %v", got)
	}
	f.Holds(v.Read(f.S), "2")
	f.Fails(fetch(session, f.S, nil, one, never), troupe.ErrInvalidArgument, "not asked for")
	f.Fails(fetch(session, f.S, nil, unfed, bump), troupe.ErrInvalidArgument, `"unfed"`, "no value")
	f.Holds(v.Read(f.S), "2")

	broken := errors.New("broken")
	target := enginetest.Through(ops.On(g, "CPU:2"), one, func(*ops.KernelContext) error { return broken })
	f.Fails(fetch(scheduler.NewSession(g), f.S, nil, one, target), broken)
}

func TestABadRequestIsAnInvalidArgument(t *testing.T) {
	f, g := enginetest.New(t), new(graph.Graph)
	x, three := g.Param("x", int32Scalar), ops.Scalar(f.S, int32(3))
	session := scheduler.NewSession(g)
	for want, h := range map[string]ops.Handle{
		`"x" takes int32[], not float32[]`: fetch(session, f.S, feeds{x: enginetest.Num(f.S, 1)}, x),
		"not this graph's":                 fetch(session, f.S, feeds{three: three, x: three}, x),
		"is not this graph's":              fetch(session, f.S, nil, three),
		"zero Handle":                      fetch(session, f.S, feeds{x: {}}, x),
		"no graph":                         fetch(scheduler.NewSession(nil), f.S, nil, x),
		"not made by an engine":            fetch(session, nil, nil, x),
	} {
		f.Fails(h, troupe.ErrInvalidArgument, want)
	}
	f.Holds(fetch(session, f.S, feeds{x: three}, x), "3")
}

func TestCancellingEndsOnlyItsOwnRun(t *testing.T) {
	f, g := enginetest.New(t), new(graph.Graph)
	ctx, cancel := context.WithCancel(t.Context())
	one := enginetest.Num(g, 1)
	stuck := enginetest.Through(g, one, func(k *ops.KernelContext) error {
		cancel()
		return enginetest.Await(k, nil)
	})
	session := scheduler.NewSession(g)
	f.Fails(fetch(session, f.Stream(ctx), nil, stuck), context.Canceled)
	f.Holds(fetch(session, f.S, nil, ops.Neg(g, one)), "-1")
}

func TestRunsOverlapWhileTheGraphGrows(t *testing.T) {
	f, g := enginetest.New(t), new(graph.Graph)
	x, y := g.Param("x", int32Scalar), g.Param("y", int32Scalar)
	shared := ops.AllReduce(g, ops.Sub(g, x, y), collectives.Sum)
	session := scheduler.NewSession(g)
	var users sync.WaitGroup
	for k := range int32(8) {
		users.Go(func() {
			s, own := f.Stream(t.Context()).On(f.P), shared
			fed := feeds{x: ops.Scalar(s, 2*k), y: ops.Scalar(s, k)}
			for i := range int32(20) { // more kinds of request, in all, than a session keeps
				own = ops.Add(g, own, ops.Scalar(g, int32(1)))
				f.Reads(fetch(session, s, fed, own), fmt.Sprint("int32 ", 2*k+i+1))
				f.Reads(fetch(session, s, fed, shared), fmt.Sprint("int32 ", 2*k))
			}
		})
	}
	users.Wait()
}
