package membership

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

// in checks that a generation of a rolling job is open, and names it.
func (p *proc) in(generation int) string {
	if !p.self.Rolling {
		return ""
	}
	if p.open[generation] == nil {
		p.t.Fatalf("%s hears of generation %d, which is not open\n%s", p.name, generation, &p.log)
	}
	return fmt.Sprint(" in generation ", generation)
}

func (p *proc) keepOpen(view *View) {
	if p.open[view.Generation] = view; len(p.open) > MaxOpen || p.drained {
		p.t.Fatalf("%s has %d generations open; drained: %t\n%s", p.name, len(p.open), p.drained, &p.log)
	}
}

func (p *proc) releaseUnheld() {
	for _, generation := range slices.Sorted(maps.Keys(p.superseded)) {
		if !p.held[generation] {
			delete(p.superseded, generation)
			p.member.Release(generation)
		}
	}
}

// hold counts only once the keeper knows p for a holder, since at MaxOpen a first hold can be lost.
func (p *proc) hold() {
	p.member.Holds()
	if s := p.keeper.roster.find(p.self.ID); s != nil && s.Holds {
		p.held[p.view.Generation] = true
	}
}

func (p *proc) drain() {
	p.member.Drain(p.now)
	p.releaseUnheld()
}

func (p *proc) Superseded(generation int) { p.superseded[generation] = true }

func (p *proc) Overdue(generation int) {
	delete(p.held, generation)
	p.say("lets go by force%s", p.in(generation))
}

func (p *proc) Retire(generation int) {
	p.say("retires%s", p.in(generation))
	for _, other := range p.procs {
		if other.held[generation] && p.keeper.roster.find(other.self.ID) != nil {
			p.t.Fatalf("%s holds generation %d\n%s", other.name, generation, &p.log)
		}
	}
	delete(p.open, generation)
}

func (p *proc) Drained() {
	p.say("drained")
	if p.drained = true; len(p.open) > 0 {
		p.t.Fatalf("%s has generations open\n%s", p.name, &p.log)
	}
}

// Once the faults and holds end, those who stay have one generation, and those who drain none.
func TestRandomFaultsLeaveARollingJobWithOneGeneration(t *testing.T) {
	testenv.Slow(t)
	for seed := range testenv.Size[uint64](100, 10) {
		random := rand.New(rand.NewPCG(seed, 0))
		w := newWorld(t)
		w.rolling = true
		w.perform([]string{"job", "4"})
		for step := range 600 {
			w.disturbRolling(random)
			if step%100 == 0 { // as etcd's snapshots do
				w.keeper.roster = throughJSON(t, w.keeper.roster)
			}
		}
		for _, p := range w.procs {
			p.frozen = false
			clear(p.held)
			p.releaseUnheld()
		}
		w.perform([]string{"wait", "30s"})
		in := slices.DeleteFunc(slices.Clone(w.procs), func(p *proc) bool { return p.dead || p.ended != nil || p.drained })
		for _, p := range in {
			if p.member.draining || len(p.open) != 1 || len(p.view.Places) != len(in) || len(w.keeper.roster.Open) != 1 {
				t.Fatalf("seed %d: %s is not in one generation of %d\n%s", seed, p.name, len(in), &w.log)
			}
		}
	}
}

func (w *world) disturbRolling(random *rand.Rand) {
	p := w.procs[random.IntN(len(w.procs))]
	serves := p.view != nil && p.runs() && p.ended == nil && !p.member.draining
	switch n := random.IntN(100); {
	case n < 6 && serves:
		p.hold()
	case n < 9 && serves:
		delete(p.held, 1+random.IntN(p.view.Generation))
		p.releaseUnheld()
	case n == 9 && serves:
		p.drain()
	case n == 10 && serves:
		p.member.Suspect(w.now, p.view.Generation, random.IntN(7)-1, errors.New("EOF"))
	default:
		w.disturb(random)
	}
}

func TestTheLedgerRemembersAGenerationThatIsStillOpen(t *testing.T) {
	w := newWorld(t)
	w.rolling = true
	w.perform([]string{"job", "1"})
	w.perform([]string{"hold", "a"})
	for i := range 2 * keptGenerations {
		w.perform([]string{"start", fmt.Sprint(i), "rank=1"})
		w.settle()
	}
	w.perform([]string{"decide", "a", "commit"})
	if w.settle(); !w.verdicts[Ballot{Generation: 1}] {
		t.Errorf("the round has no verdict\n%s", &w.log)
	}
}

func TestAGoodbyeKeepsTheNewestFarewellsThatFit(t *testing.T) {
	w := newWorld(t)
	w.rolling = true
	for _, line := range [][]string{{"job", "1"}, {"hold", "a"}, {"start", "b", "rank=1"}} {
		w.perform(line)
		w.settle()
	}
	a, large := w.procs[0], make([]byte, maxFarewells)
	a.member.Goodbye(map[int][]byte{1: large, 2: large}, errors.New("closed"))
	if sent := a.up[0].Farewells; len(sent[1]) != 0 || len(sent[2]) != maxFarewells {
		t.Errorf("it sends %d and %d bytes", len(sent[1]), len(sent[2]))
	}
}
