package scheduler_test

import (
	"errors"
	"testing"
	"testing/synctest"

	"go.uber.org/goleak"

	"github.com/troupe-engine/troupe/internal/testkit/enginetest"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.Cleanup(testenv.Exit)) }

var (
	num = enginetest.Num
	m   = enginetest.M
)

// inBubble runs test where time is false, and synctest.Wait tells that the
// engine has done all it can.
func inBubble(t *testing.T, test func(f *enginetest.Fixture)) {
	synctest.Test(t, func(t *testing.T) { test(enginetest.New(t)) })
}

var errBroken = errors.New("broken")

// broken issues an op that fails when it runs.
func broken(d ops.Dispatcher) ops.Handle {
	return enginetest.Through(d, num(d, 1), func(*ops.KernelContext) error { return errBroken })
}

// gated returns x once gate is closed.
func gated(d ops.Dispatcher, x ops.Handle, gate <-chan struct{}) ops.Handle {
	return enginetest.Through(d, x, func(k *ops.KernelContext) error { return enginetest.Await(k, gate) })
}

// counter returns a scalar variable that holds 0.
func counter(f *enginetest.Fixture, device string) ops.Variable {
	s := f.S.On(device)
	v := ops.NewVariable(s, tensor.Float32)
	f.OK(v.Assign(s, num(s, 0)).Wait(f.Context()))
	return v
}
