package scheduler_test

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/testkit/enginetest"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
	"github.com/troupe-engine/troupe/ops"
)

func liveHeap() int64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// staysFlat calls step n times, and checks that the heap does not grow with n.
// Ops in flight take up to 1 MiB, and keeping 16 bytes for each would take more.
func staysFlat(t *testing.T, n int, step func(i int)) {
	before, worst := liveHeap(), int64(0)
	for i := range n {
		if step(i); (i+1)%(n/10) == 0 {
			worst = max(worst, liveHeap()-before)
		}
	}
	if t.Logf("%d steps: the heap grew by at most %d KiB", n, worst>>10); worst > 2<<20 {
		t.Fail()
	}
}

func TestALongChainOfOpsKeepsMemoryFlat(t *testing.T) {
	testenv.Slow(t)
	length := testenv.Size(longRun, longRun/5)
	f := enginetest.New(t)
	x, one := ops.Scalar(f.S, int32(0)), ops.Scalar(f.S, int32(1))
	first := ops.Identity(f.S, x) // a handle keeps neither its past nor its future alive
	x = first
	staysFlat(t, length, func(i int) {
		if x = ops.Add(f.S, x, one); i%10_000 == 0 { // let a backlog build up
			x = enginetest.Through(f.S, x, func(*ops.KernelContext) error { return nil })
		}
	})
	f.Holds(x, fmt.Sprint(length))
	f.Holds(first, "0")
}

func TestRoundsUpdatesFailuresAndStreamsKeepMemoryFlat(t *testing.T) {
	testenv.Slow(t)
	steps := testenv.Size(30_000, 5000)
	f := enginetest.New(t)
	v, x := counter(f, f.P), enginetest.Nums(f.SP, 1, 0)
	staysFlat(t, steps, func(int) {
		v.AssignAdd(f.SP, ops.AllReduce(f.Stream(t.Context()), x, collectives.Sum))
		ops.AllReduce(f.SP, x, collectives.Any)
	})
	f.Reads(v.Read(f.S), fmt.Sprint("float32 ", steps))
}
