package collectives_test

import (
	"testing"

	"go.uber.org/goleak"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/testkit/ranktest"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.Cleanup(testenv.Exit)) }

func TestContract(t *testing.T) {
	ranktest.Run(t, ranktest.Transport{OneProcess: true, New: func(t *testing.T, size int, opts ranktest.Options) *ranktest.World {
		_, g := newGroup(t, size, opts.Engine()...)
		w := &ranktest.World{Run: g.Run, Close: g.Close}
		for i := range size {
			w.Ranks = append(w.Ranks, g.Rank(i))
		}
		return w
	}})
}

func newGroup(t testing.TB, size int, opts ...troupe.Option) (*troupe.Engine, *collectives.Group) {
	t.Helper()
	engine, err := troupe.New(opts...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := engine.Close(); err != nil {
			t.Error(err)
		}
	})
	g, err := engine.NewGroup(size)
	if err != nil {
		t.Fatal(err)
	}
	return engine, g
}
