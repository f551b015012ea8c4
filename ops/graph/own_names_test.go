package graph_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/troupe-engine/troupe/internal/testkit/enginetest"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/ops/graph"
)

// ownNames are registered as by a program that is older than the built-in ops of those names.
var ownNames = func() []string {
	names := strings.Fields("Dropout Sort TopK CumSum Scatter ScatterAdd GatherAlong Pad Clamp Range SliceDynamic Conv2D MaxPool2D AvgPool2D " +
		"RMSNorm LayerNorm SiLU Rotary Attention Sample")
	for _, name := range names {
		must(ops.Register(ops.Def{
			Name: name, Inputs: 1, Attrs: ops.NewAttrs("mark", 0),
			Shape: func(c *ops.ShapeContext) error {
				c.SetOutput(0, c.Input(0))
				return nil
			},
			Kernel: func(k *ops.KernelContext) error {
				y, err := ops.Output[float32](k, 0)
				for i := range y {
					y[i] = float32(ops.Attr[int](k.Attrs(), "mark"))
				}
				return err
			},
		}))
	}
	return names
}()

func TestASavedGraphKeepsAProgramsOwnOps(t *testing.T) {
	f := enginetest.New(t)
	for i, name := range ownNames {
		must(ops.Lookup("troupe." + name))
		text := fmt.Sprintf("troupe graph 1\nparam x float32[2]\nnode y = %s(x) mark=%d\nfunction f(x) returns (y)\nend unchecked\n", name, i)
		fn := must(graph.ParseFunction([]byte(text)))
		for _, fn := range []*graph.Function{fn, reloaded(fn)} {
			f.Reads(fn.Call(f.SP, vec(f.S, 2, 1))[0], fmt.Sprintf("float32[2] [%d %d]", i, i))
		}
	}
}

func TestAFunctionMayUseAProgramsOpBesideTheBuiltinOfThatName(t *testing.T) {
	f := enginetest.New(t)
	fn := reloaded(trace(t, specs(floats(2)), func(d ops.Dispatcher, in handles) handles {
		sorted, _ := ops.Sort(d, in[0], 0)
		return handles{ops.Add(d, sorted, ops.Apply(d, must(ops.Lookup("Sort")), ops.NewAttrs("mark", 10), in[0])[0])}
	}))
	f.Reads(fn.Call(f.SP, vec(f.S, 2, 1))[0], "float32[2] [11 12]")
}
