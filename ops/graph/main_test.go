package graph_test

import (
	"testing"

	"go.uber.org/goleak"

	"github.com/troupe-engine/troupe/internal/testkit/enginetest"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/ops/graph"
	"github.com/troupe-engine/troupe/tensor"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.Cleanup(testenv.Exit)) }

type (
	fixture = enginetest.Fixture
	handles = []ops.Handle
	body    = func(d ops.Dispatcher, args handles) handles
)

const unknown = tensor.Unknown

var (
	num, nums, vec = enginetest.Num, enginetest.Nums, enginetest.Vec

	scalar  = floats()
	anyRank = ops.Spec{DType: tensor.Float32, UnknownRank: true}
)

func floats(shape ...int) ops.Spec { return ops.Spec{DType: tensor.Float32, Shape: shape} }

func specs(list ...ops.Spec) []ops.Spec { return list }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func errOf[T any](_ T, err error) error { return err }

func trace(t testing.TB, params []ops.Spec, b body, opts ...graph.Option) *graph.Function {
	t.Helper()
	f, err := graph.Trace("f", params, b, opts...)
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func square(d ops.Dispatcher, in handles) handles { return handles{ops.MatMul(d, in[0], in[0])} }

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// messages counts what a device's actor, and its groups', are handed during do.
func messages(f *fixture, device string, do func()) (own, groups int) {
	f.OK(f.S.Sync(f.Context()))
	ownBefore, groupsBefore := f.Traffic(device)
	do()
	f.OK(f.S.Sync(f.Context()))
	ownAfter, groupsAfter := f.Traffic(device)
	return int(ownAfter - ownBefore), int(groupsAfter - groupsBefore)
}
