package devices_test

import (
	"errors"
	"testing"

	"go.uber.org/goleak"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/internal/testkit/enginetest"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
	"github.com/troupe-engine/troupe/ops"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.Cleanup(testenv.Exit)) }

type fixture = enginetest.Fixture

var (
	num  = enginetest.Num
	nums = enginetest.Nums
	vec  = enginetest.Vec
	m    = enginetest.M

	invalid   = troupe.ErrInvalidArgument
	errBroken = errors.New("broken")
)

// ready waits for h, so that the ops that use it start as they are issued.
func ready(f *fixture, h ops.Handle) ops.Handle {
	f.Helper()
	f.OK(h.Wait(f.Context()))
	return h
}

func hasShape(f *fixture, h ops.Handle, want string) {
	f.Helper()
	dtype, errType := h.DType(f.Context())
	shape, errShape := h.Shape(f.Context())
	f.OK(errors.Join(errType, errShape))
	if got := dtype.String() + shape.String(); got != want {
		f.Errorf("the tensor is a %s, want %s", got, want)
	}
}
