package sim

import (
	"fmt"
	"math/bits"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/rounds/round"
	"github.com/troupe-engine/troupe/stress/internal/model"
	"github.com/troupe-engine/troupe/stress/internal/trial"
)

// The lengths of the float32 buffers that are measured. The large one is just
// past what travels inline in the exchange, where headers weigh the most.
const (
	smallLength = 16
	largeLength = 20 << 10
)

// A Cost is what one all-reduce takes, on the rank where it takes the most.
type Cost struct {
	Ranks    int `json:"ranks"`
	Buffer   int `json:"buffer"` // in bytes
	Steps    int `json:"steps"`  // messages, one after another
	Messages int `json:"messages"`
	Bytes    int `json:"bytes"`
}

// Ratio compares the bytes sent to the lower bound of 2(n-1)/n buffers.
func (c Cost) Ratio() float64 {
	return float64(c.Bytes) * float64(c.Ranks) / (2 * float64(c.Ranks-1) * float64(c.Buffer))
}

type costs []Cost

func (all costs) String() string {
	var b strings.Builder
	table := tabwriter.NewWriter(&b, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintln(table, "ranks\tbuffer\tsteps\tmessages/rank\tbytes/rank\tof the bound\t")
	for _, c := range all {
		fmt.Fprintf(table, "%d\t%d\t%d\t%d\t%d\t%.3f\t\n", c.Ranks, c.Buffer, c.Steps, c.Messages, c.Bytes, c.Ratio())
	}
	table.Flush()
	return b.String()
}

func simulateScale(t *trial.Trial) {
	var all costs
	for _, length := range []int{smallLength, largeLength} {
		for _, ranks := range []int{2, 4, 16, 64, 100, 256, 1024} {
			c := measure(t, ranks, length)
			if err := c.check(); err != nil {
				t.Failf("%w", err)
			}
			all = append(all, c)
		}
	}
	t.Figures = all
}

// check holds a cost to its bounds: log n steps for the exchange, twice that if
// n is no power of two, and as many again each way for a large buffer.
func (c Cost) check() error {
	levels := bits.Len(uint(c.Ranks - 1))
	even, large := c.Ranks&(c.Ranks-1) == 0, c.Buffer > 64<<10
	steps := levels
	if !even {
		steps += levels
	}
	if large {
		steps += 2 * levels
	}
	if c.Steps > steps || large && even && c.Ratio() > 1.1 {
		return fmt.Errorf("an all-reduce costs %+v, which passes %d steps or 1.1 times the least bytes", c, steps)
	}
	return nil
}

// measure runs one all-reduce with one rank in each process. Every message takes
// the same time and nothing else takes any, so time counts the steps.
func measure(t *trial.Trial, ranks, length int) Cost {
	s := newSim(t)
	s.lockstep, s.patient, s.throttled, s.latency = true, true, false, time.Microsecond
	st := &step{kind: round.AllReduce, round: model.Draw(t.Dice, round.AllReduce, ranks, length)}
	st.round.Op, st.round.InPlace = collectives.Sum, true
	s.newScript = func(int) *script { return &script{steps: []*step{st}} }
	cost := Cost{Ranks: ranks, Buffer: 4 * length}
	s.whenDone = func(n *node) {
		cost.Messages, cost.Bytes = max(cost.Messages, n.messages), max(cost.Bytes, n.bytes)
	}
	s.found(slices.Repeat([]int{1}, ranks))
	s.run()
	for _, c := range st.calls {
		cost.Steps = max(cost.Steps, int((c.endedAt-c.arrivedAt)/s.latency))
	}
	return cost
}
