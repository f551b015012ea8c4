//go:build !race

package ops_test

import (
	"testing"

	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

// The race detector's builds allocate where others do not.
func TestASmallOpAllocatesOnlyItsResult(t *testing.T) {
	scalar, matrix := tensor.Scalar(float32(3)), ramp[float32](2, 2)
	for name, run := range map[string]func(){
		"Mul":    bare(t, "Mul", ops.Attrs{}, scalar, scalar),
		"Add":    bare(t, "Add", ops.Attrs{}, ramp[float32](2, 1), ramp[float32](3)),
		"Sum":    bare(t, "Sum", ops.Attrs{}, matrix),
		"MatMul": bare(t, "MatMul", ops.Attrs{}, matrix, matrix),
	} {
		if n := testing.AllocsPerRun(100, run); n != 1 {
			t.Errorf("%s makes %v allocations", name, n)
		}
	}
}
