package scenarios

import (
	"slices"

	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/ops/graph"
	"github.com/troupe-engine/troupe/scheduler"
	"github.com/troupe-engine/troupe/stress/internal/model"
	"github.com/troupe-engine/troupe/stress/internal/trial"
	"github.com/troupe-engine/troupe/tensor"
)

// A line is a node whose every element is slope*x + offset, for the x that is fed.
type line struct {
	handle        ops.Handle
	slope, offset int64
	causes        []error // one of which fails it
}

// growingGraph adds nodes to one graph while sessions and functions run parts of it.
func growingGraph(t *trial.Trial) {
	s := newStage(t)
	var g graph.Graph
	x := g.Param("x", ops.Spec{DType: tensor.Int64, Shape: tensor.Shape{tensor.Unknown}})
	session := scheduler.NewSession(&g)
	nodes := &pool[line]{items: []line{{handle: x, slope: 1}}}
	t.Each(5, func(i int, d *trial.Dice) {
		for range 8 {
			nodes.add(s.grow(&g, nodes, d))
			d.Dawdle()
			fetch := nodes.draw(d)
			s.runNode(d, fetch, func(on *scheduler.Stream, fed ops.Handle) ([]ops.Handle, error) {
				if i > 0 {
					return session.Run(on, scheduler.Request{Feeds: map[ops.Handle]ops.Handle{x: fed}, Fetches: []ops.Handle{fetch.handle}})
				}
				f, err := g.Function("part", []ops.Handle{x}, []ops.Handle{fetch.handle})
				if err != nil {
					return nil, err
				}
				return f.Call(on, fed), nil
			})
		}
	})
	s.goodJob(t.Dice, "graphs failed")
}

func (s *stage) grow(g *graph.Graph, nodes *pool[line], d *trial.Dice) line {
	a, b, k := nodes.draw(d), nodes.draw(d), d.Int64()
	next := line{
		handle: ops.Add(g, ops.Mul(g, a.handle, ops.Scalar(g, k)), b.handle),
		slope:  a.slope*k + b.slope, offset: a.offset*k + b.offset, causes: union(a.causes, b.causes),
	}
	switch roll := d.IntN(24); {
	case roll == 0:
		fault := s.Fault()
		next.handle = through(g, next.handle, onReplica(d.IntN(s.Replicas), func() error { return fault }))
		next.causes = append(next.causes, fault)
	case roll < 6:
		n := int64(s.Replicas)
		next.handle, next.slope, next.offset = ops.AllReduce(g, next.handle, collectives.Sum), next.slope*n, next.offset*n
	case roll < 10:
		next.handle, next.offset = ops.Add(g, next.handle, ops.Scalar(g, k)), next.offset+k
	}
	return next
}

// runNode runs a node on a stream of its own, which may be cancelled meanwhile.
func (s *stage) runNode(d *trial.Dice, node line, run func(on *scheduler.Stream, fed ops.Handle) ([]ops.Handle, error)) {
	ctx, cancelled, wait := s.perhapsCancelled(d)
	defer wait()
	fed := make([]int64, trial.Pick(d, 1, 7, 7, 7, 7, 7, 7, 5000))
	for i := range fed {
		fed[i] = d.Int64()
	}
	on := s.stream(ctx, d)
	results, err := run(on, vector(on, fed))
	var got []int64
	if err == nil {
		got, err = read[int64](s.Context(), results[0])
	}
	causes := union(node.causes, cancelled)
	if len(node.causes) == 0 {
		causes = append(causes, nil)
	}
	if !s.Caused(err, "a run of a graph", causes...) || err != nil {
		return
	}
	for i, x := range fed {
		fed[i] = node.slope*x + node.offset
	}
	if !slices.Equal(got, fed) {
		s.Failf("in a run of a graph, %s", model.Difference(got, fed))
	}
}
