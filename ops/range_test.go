package ops_test

import (
	"fmt"
	"testing"

	"github.com/troupe-engine/troupe/internal/testkit/enginetest"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

func TestRoundingDoesNotBringARangesEndIntoIt(t *testing.T) {
	f := enginetest.New(t)
	for _, c := range []struct {
		dtype            tensor.DType
		start, end, step float64
		length           int
	}{
		{tensor.Float32, 0, 0.3, 0.1, 3},
		{tensor.Float32, 0, -1.1, -0.1, 11},
		{tensor.Float32, 0, 0.31, 0.1, 4},
		{tensor.Float64, 1, 1.3, 0.1, 3},
		{tensor.BFloat16, 0, 512, 1, 512}, // the last is a whole step from the end, however it rounds
	} {
		number := func(v float64) ops.Handle { return ops.Cast(f.S, ops.Scalar(f.S, v), c.dtype) }
		f.Reads(ops.ShapeOf(f.S, ops.Range(f.S, number(c.start), number(c.end), number(c.step))), fmt.Sprintf("int64[1] [%d]", c.length))
	}
}
