package graph_test

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/testkit/enginetest"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/ops/autodiff"
	"github.com/troupe-engine/troupe/ops/graph"
	"github.com/troupe-engine/troupe/tensor"
)

// runChain builds, differentiates, compiles and runs n additions in a chain.
func runChain(f *fixture, n int) *graph.Function {
	fn := trace(f, specs(scalar), gradientOf(1, func(d ops.Dispatcher, in handles) handles {
		y := in[0]
		for range n {
			y = ops.Add(d, y, in[0])
		}
		return handles{y}
	}))
	f.Holds(fn.Call(f.S, num(f.S, 1))[0], fmt.Sprint(n+1))
	return fn
}

func TestALongChainCostsInProportionToItsLength(t *testing.T) {
	testenv.Slow(t)
	f, long := enginetest.New(t), 100_000
	if testenv.Race {
		long = testenv.Size(5000, 2000)
	}
	cost := func(n int) [3]float64 {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		fn := must(graph.ParseFunction(must(runChain(f, n).MarshalText())))
		runtime.ReadMemStats(&after)
		return [3]float64{float64(after.Mallocs - before.Mallocs), float64(after.TotalAlloc - before.TotalAlloc), float64(len(fn.Nodes()))}
	}
	few, many := cost(long/10), cost(long)
	for i, what := range []string{"allocations", "bytes", "nodes"} {
		if ratio := many[i] / few[i]; ratio > 13 {
			t.Errorf("ten times the length takes %.1f times the %s", ratio, what)
		}
	}
}

func BenchmarkChain(b *testing.B) {
	for _, n := range []int{1000, 10_000, 100_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			f := enginetest.New(b)
			for b.Loop() {
				runChain(f, n)
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*n), "ns/link")
		})
	}
}

// BenchmarkCall compares a function with the same body run op by op.
func BenchmarkCall(b *testing.B) {
	f := enginetest.New(b)
	random := func(shape ...int) ops.Handle { return ops.RandomNormal(f.SP, tensor.Float32, shape, 1, ops.PerReplica) }
	network := handles{random(784, 256), random(256), random(256, 128), random(128), random(128, 10), random(10),
		random(128, 784), ops.Fill(f.SP, ops.Scalar(f.S, int32(1)), 128)}
	for _, c := range []struct {
		name string
		body body
		args handles
	}{
		{"scalars", chain, handles{random()}},
		{"16MiB", chain, handles{random(1 << 22)}},
		{"gradients", networkGradients, network},
	} {
		run := func(way string, call body) {
			b.Run(c.name+"/"+way, func(b *testing.B) {
				once := func() {
					call(f.SP, c.args)
					f.OK(f.S.Sync(b.Context()))
				}
				for once(); b.Loop(); { // the first call compiles
					once()
				}
			})
		}
		run("op by op", c.body)
		for _, way := range []struct {
			name string
			off  graph.Passes
		}{{"no passes", graph.AllPasses}, {"no fusing", graph.Fuse}, {"no merging", graph.MergeAllReduces}, {"compiled", 0}} {
			fn := trace(b, specsLike(f, c.args), c.body, graph.Without(way.off))
			run(way.name, func(d ops.Dispatcher, in handles) handles { return fn.Call(d, in...) })
		}
	}
}

func networkGradients(d ops.Dispatcher, in handles) handles {
	tape, weights, x := autodiff.NewTape(d), in[:6], in[6]
	tape.WatchShared(weights...)
	for i := 0; i < len(weights); i += 2 {
		if x = ops.BiasAdd(tape, ops.MatMul(tape, x, weights[i]), weights[i+1]); i < 4 {
			x = ops.ReLU(tape, x)
		}
	}
	return tape.Gradient(ops.AllReduce(tape, ops.Mean(tape, ops.SoftmaxCrossEntropy(tape, x, in[7])), collectives.Mean), weights...)
}
