package scenarios

import (
	"fmt"

	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/rounds/round"
	"github.com/troupe-engine/troupe/stress/internal/model"
	"github.com/troupe-engine/troupe/stress/internal/play"
	"github.com/troupe-engine/troupe/stress/internal/trial"
)

const mebibyte = 1 << 20

// perform runs plays side by side, on all the ranks.
func (j *job) perform(plays ...play.Play) {
	ranks := j.ranks()
	for _, p := range plays {
		j.Injected(p.InJob().Faults())
	}
	j.Each(len(plays)*len(ranks), func(i int, d *trial.Dice) {
		if _, err := plays[i/len(ranks)].Perform(j.Context(), d, ranks[i%len(ranks)]); err != nil {
			j.Failf("%w", err)
		}
	})
}

// finish has each process close as soon as its part in a last round is over, which
// must not fail that round for the others.
func (j *job) finish(bytes int) {
	j.awaitNothingKept()
	last := model.Draw(j.Dice, trial.Pick(j.Dice, round.AllReduce, round.Reduce, round.Broadcast), len(j.ranks()), j.IntN(bytes/4))
	j.each(func(p *process, d *trial.Dice) {
		ranks := p.node.Ranks()
		j.EachWith(d, len(ranks), func(i int, _ *trial.Dice) {
			j.OK(checkedCall(j.Context(), last, ranks[i], collectives.Key("last")), "a round just before Close")
		})
		j.OK(p.node.Close(), "a node's Close")
	})
}

func jobRounds(t *trial.Trial) {
	j := newJob(t)
	j.addAnyLayout()
	j.start()
	n := len(j.ranks())
	j.perform(play.Write(t.Dice, n, 30, "", play.Faults...), play.Write(t.Dice, n, 15, "key", play.Faults...))
	j.perform(play.Write(t.Dice, n, 30, "")) // alone, so that no other traffic wakes it
	loops(t, j.ranks())
	j.finish(mebibyte / 4)
}

// performBulk shares so many bytes among the buffers of a few very large rounds, or of more
// large ones than there are boards or than a socket holds.
func (j *job) performBulk(bytes int) {
	n := len(j.ranks())
	plays := make([]play.Play, trial.Pick(j.Dice, 1, 1, 2, 6, 12))
	for i := range plays {
		p := play.Write(j.Dice, n, 3, fmt.Sprint("bulk ", i), play.Cancel, play.Storm, play.Late, play.Straggler)
		plays[i] = p.Enlarge(j.Dice, bytes/n/len(plays), 500*mebibyte)
	}
	j.perform(plays...)
}

func jobBulk(t *trial.Trial) {
	j := newJob(t)
	if t.OneIn(2) {
		j.addAnyLayout()
	} else { // few ranks, so that each buffer is large
		j.addAlike(2, 1, j.anyTransport())
	}
	j.start()
	j.performBulk(48 * mebibyte)
	j.finish(4 * mebibyte)
}
