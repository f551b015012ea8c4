package sim

import (
	"math/bits"
	"slices"
	"testing"

	"go.uber.org/goleak"

	"github.com/troupe-engine/troupe/internal/testkit/testenv"
	"github.com/troupe-engine/troupe/stress/internal/trial"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.Cleanup(testenv.Exit)) }

func TestSeedsPassAndReplayExactly(t *testing.T) {
	testenv.Slow(t)
	for _, s := range Scenarios() {
		for seed := uint64(1); seed <= testenv.Size[uint64](30, 6) && !s.Once; seed++ {
			first, again := trial.New(seed, 0), trial.New(seed, 0)
			if err := first.Run(s.Run); err != nil {
				t.Fatalf("%s, seed %d: %v", s.Name, seed, err)
			}
			if err := again.Run(s.Run); err != nil || again.Trace != first.Trace || first.Trace == 0 {
				t.Fatalf("%s, seed %d: the trace was %x, and then %x with the error %v", s.Name, seed, first.Trace, again.Trace, err)
			}
		}
	}
}

// With this seed, the loss of a scope's opener ends a receive from any rank before its send.
func TestASendMayFindThatItsReceiverHasGivenUp(t *testing.T) {
	all := Scenarios()
	s := all[slices.IndexFunc(all, func(s trial.Scenario) bool { return s.Name == "sim-cluster" })]
	if err := trial.New(471287774, 0).Run(s.Run); err != nil {
		t.Error(err)
	}
}

func TestAllReduceTakesLogNStepsAndNearlyTheLeastBytes(t *testing.T) {
	for ranks := 2; ranks <= testenv.Size(1024, 32); ranks *= 2 {
		levels := bits.Len(uint(ranks)) - 1
		err := trial.New(1, 0).Run(func(run *trial.Trial) {
			if c := measure(run, ranks, smallLength); c.Steps != levels || c.Messages != levels {
				t.Errorf("got %+v, want %d steps and messages", c, levels)
			}
			if testenv.Race && ranks > 64 { // the detector makes the buffers cost a gigabyte
				return
			}
			if c := measure(run, ranks, largeLength); c.Steps != 3*levels || c.Ratio() < 1 || c.Ratio() > 1.1 {
				t.Errorf("got %+v, which is %.3f times the bound; want %d steps, and 1.1 times at most", c, c.Ratio(), 3*levels)
			}
		})
		if err != nil {
			t.Fatal(err)
		}
	}
}
