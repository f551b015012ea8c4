package actors_test

import (
	"testing"

	"go.uber.org/goleak"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/actors"
	"github.com/troupe-engine/troupe/internal/testkit/actortest"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.Cleanup(testenv.Exit)) }

type (
	Probe = actortest.Probe
	None  = actortest.None
)

var must, expect, equal = actortest.Must, actortest.Expect, actortest.Equal

func errOf[T any](_ T, err error) error { return err }

// newSystem returns a system with probes, on an engine with three CPUs.
func newSystem(t testing.TB, opts ...troupe.Option) (*troupe.Engine, *actors.System, *actortest.Board) {
	eng, err := troupe.New(append(opts, troupe.WithCPUs(3))...)
	must(t, err)
	t.Cleanup(func() { eng.Close() })
	sys, err := actors.New(eng)
	must(t, err)
	board := actortest.NewBoard()
	must(t, actors.Register(sys, board.New))
	return eng, sys, board
}

func TestContract(t *testing.T) {
	eng, sys, board := newSystem(t)
	device, err := eng.Parallel(eng.Devices()...)
	must(t, err)
	actortest.Run(t, actortest.Stage{Board: board, Systems: []*actors.System{sys}, Where: actors.EachReplica(device)})
	equal(t, sys.Held(), "0")
}
