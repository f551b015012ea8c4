package membership

import (
	"errors"
	"math/rand/v2"
	"testing"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

// The world checks agreement, leases and verdicts. This adds progress: once the
// faults end, everyone who is still in the job reaches one generation.
func TestRandomFaultsNeverBreakAPromise(t *testing.T) {
	testenv.Slow(t)
	for seed := range uint64(60) {
		random := rand.New(rand.NewPCG(seed, 0))
		w := newWorld(t)
		w.perform([]string{"job", "4"})
		for range 400 {
			w.disturb(random)
		}
		for _, p := range w.procs {
			p.frozen = false
		}
		w.perform([]string{"wait", "11s"})
		var in []*proc
		for _, p := range w.procs {
			if !p.dead && p.ended == nil {
				in = append(in, p)
				p.regroup()
			}
		}
		w.settle()
		for _, p := range in {
			if p.view == nil || p.stopped || len(p.view.Places) != len(in) {
				t.Fatalf("seed %d: %s is not in a generation of %d\n%s", seed, p.name, len(in), &w.log)
			}
		}
	}
}

func (w *world) disturb(random *rand.Rand) {
	p := w.procs[random.IntN(len(w.procs))]
	guest, joined := p.self.ID != hostID, p.view != nil && p.runs()
	switch n := random.IntN(400); {
	case n < 250:
		for range random.IntN(4) {
			p.stepUp()
			p.stepDown()
		}
	case n < 270:
		w.tick()
	case n < 330 && joined && !w.rolling:
		p.regroup()
	case n < 350 && joined:
		p.member.Suspect(w.now, p.view.Generation, random.IntN(5), errors.New("EOF"))
	case n < 385 && joined:
		p.member.Decide(Ballot{Generation: 1 + random.IntN(p.view.Generation), Serial: random.Uint64N(3)}, random.IntN(2) == 0)
	case n < 385:
	case n < 391:
		w.start(string(rune('a'+len(w.procs))), Process{Rank: 1 + random.IntN(5), Size: 6, Local: 1 + random.IntN(2), Rolling: w.rolling})
	case !guest:
	case n < 395:
		p.frozen = !p.frozen
	case n == 395:
		p.cut = true
	case n < 398:
		p.hangUp()
	case n == 398:
		p.kill()
	case p.runs():
		p.close()
	}
}

func TestAForgottenBallotIsNeverDecidedAnew(t *testing.T) {
	var l Ledger
	ballot := func(origin, serial int) Ballot { return Ballot{1, origin, uint64(serial)} }
	for serial := range keptVerdicts + 10 {
		l.decide(ballot(0, 2*serial), true)
	}
	l = throughJSON(t, l)
	if len(l.Written) != keptVerdicts {
		t.Errorf("it keeps %d verdicts", len(l.Written))
	}
	for b, want := range map[Ballot]string{ballot(0, 0): "forgotten", ballot(0, 18): "forgotten", ballot(0, 19): "new", ballot(0, 20): "kept", ballot(1, 0): "new"} {
		commit, err := l.copy().decide(b, false)
		if commit != (want == "kept") || errors.Is(err, errs.Undecided) != (want == "forgotten") {
			t.Errorf("%v is %t, %v; want it %s", b, commit, err, want)
		}
	}
	if l.Floors[0] != ballot(0, 18) {
		t.Errorf("its copies moved its floor to %v", l.Floors[0])
	}
	l.advance(1+keptGenerations, 1+keptGenerations)
	if _, err := l.decide(ballot(2, 0), true); !errors.Is(err, errs.Undecided) || len(l.Floors) != 0 {
		t.Errorf("a ballot of a dropped generation gives %v, and %d floors are left", err, len(l.Floors))
	}
}

// With etcd the roster outlives its processes, and is restored from snapshots.
func TestAJobWithNoSurvivorMakesWayForTheNext(t *testing.T) {
	var r Roster
	step := func(from ID, q Request) []Notice {
		r = throughJSON(t, r)
		return r.Step(from, q)
	}
	hello := func(id ID, rank, size int) []Notice {
		return step(id, Request{Kind: Hello, Process: Process{ID: id, Rank: rank, Size: size, Local: 1}})
	}
	hello(1, 0, 1)
	hello(2, 0, 2)
	hello(3, 1, 2)
	begun := step(0, Request{Kind: Gone, Subject: 1})[1:] // after its expulsion
	if len(begun) != 2 || begun[0].Kind != Begun || begun[0].View.Job != 2 || begun[0].View.Generation != 1 {
		t.Errorf("got %+v, want a new job of the two that waited", begun)
	}
}

// With etcd no process is the keeper, so each is told.
func TestWithNoHostEveryProcessHearsOfARefusal(t *testing.T) {
	var r Roster
	for id := range ID(2) {
		r.Step(id+1, Request{Kind: Hello, Process: Process{ID: id + 1, Rank: int(id), Size: 2, Local: 1}})
	}
	told := r.Step(3, Request{Kind: Unreachable, Process: Process{ID: 3, Rank: 2}})
	if len(told) != 3 || told[0].Kind != Refused || told[1].Kind != Rejected || told[2].Kind != Rejected || told[2].To != 2 {
		t.Errorf("got %+v", told)
	}
}
