package nn_test

import (
	"testing"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/internal/testkit/enginetest"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/ops/nn"
	"github.com/troupe-engine/troupe/tensor"
)

func TestPiecesKeepTheirAxes(t *testing.T) {
	f := enginetest.New(t)
	pieces := nn.Split(f.SP, ops.RandomNormal(f.S, tensor.Float32, tensor.Shape{2, 2, 4}, 1))
	for _, shape := range [][]int{{2, 4}, {2, 2, 1, 2}, {8}} {
		reshaped := pieces.Map(f.SP, func(d ops.Dispatcher, x ops.Handle) ops.Handle { return ops.Reshape(d, x, shape...) })
		f.Fails(reshaped.Handle(), troupe.ErrInvalidArgument, "must keep the number of axes")
	}
}
