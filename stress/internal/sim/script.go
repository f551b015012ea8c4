package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/troupe-engine/troupe/internal/rounds/round"
	"github.com/troupe-engine/troupe/stress/internal/model"
	"github.com/troupe-engine/troupe/stress/internal/trial"
)

// A script is what the ranks of one scope do.
type script struct {
	members []int // each one's rank in the whole group
	steps   []*step
	quit    *quit
	service *service // in place of steps
}

// A quit is a rank that leaves its scope early.
type quit struct {
	rank, before int // the step that it does not come to
	cause        error
	// interrupts says that the cause cancels the others' calls, earlier ones too.
	interrupts bool
	// viaParent has it leave the enclosing scope instead.
	viaParent bool
}

// A step is a round, or a way into a scope.
type step struct {
	number      int   // in its script
	members     []int // the script's
	kind        round.Kind
	round       *model.Round // nil for a split, resync, run or open
	key         string
	detached    bool // the rank goes on without waiting for it
	shorthanded bool // a rank may have quit before it
	atomic      bool
	anySender   bool // the receiver of a transfer does not name the sender
	vital       bool // the script cannot go on if it meets a loss
	quorum      int
	cutoff      time.Duration

	fault   fault
	culprit int // or the opener
	cause   error
	other   *model.Round // what the culprit of a mismatch brings instead, or nil
	absent  []bool       // by rank, in a drift

	among           []int // the ranks of an Open, unless it is for all
	colours, orders []int
	inner           []*script // by colour
	calls           []*call
}

type fault uint8

const (
	none      fault = iota
	invalid         // the culprit has a bad argument
	withdrawn       // its context has ended before the call
	aborted
	mismatched
	cancelled // its context ends while it waits
	late
	timedOut // it comes after the group's timeout
	drifted  // some ranks never come, and a resync follows
	flooded  // the culprit aborts so many rounds that the rest fall out of step
	decoyed  // the opener first opens a scope and withdraws it
)

var faultNames = [...]string{"no fault", "a bad argument", "an early cancel", "an abort", "a mismatch", "a cancel", "a late rank", "a timeout", "a drift", "a flood", "a decoy"}

func (st *step) String() string {
	text := st.kind.String()
	if st.round != nil {
		text = st.round.String()
	}
	return fmt.Sprintf("%s (key %q, quorum %d, atomic %v) with %s at rank %d", text, st.key, st.quorum, st.atomic, faultNames[st.fault], st.culprit)
}

// A scriptWriter draws scripts.
type scriptWriter struct {
	*trial.Trial
	big int // how many rounds may still be too large to travel inline in the exchange
}

func drawMainScript(t *trial.Trial, size int) *script {
	w := &scriptWriter{Trial: t}
	if t.OneIn(12) {
		w.big = 1
	}
	return w.drawScript(model.UpTo(size), 0, true)
}

func (w *scriptWriter) drawScript(members []int, depth int, leavable bool) *script {
	sc, n := &script{members: members}, len(members)
	for left := w.Between(1, 8>>depth); left > 0; left-- {
		switch roll := w.IntN(16); {
		case depth < 2 && roll == 0:
			sc.add(w.drawSplit(members, depth, leavable && left == 1))
		case depth < 2 && roll == 1:
			sc.add(w.drawOpenedScope(round.Open, members, depth))
		case depth == 0 && roll == 2:
			sc.add(w.drawOpenedScope(round.Run, members, depth))
		case roll == 3:
			sc.add(w.drawResync(n)...)
		case roll == 4 && n <= 4 && w.OneIn(10):
			sc.add(w.drawManyKeys(n)...)
		default:
			sc.add(w.mayHideSender(w.drawRound(n, trial.Pick(w.Dice, "", "", "a", "b"), 3), len(sc.steps)))
		}
	}
	return sc
}

func (sc *script) add(steps ...*step) {
	for _, st := range steps {
		st.number, st.members = len(sc.steps), sc.members
		sc.steps = append(sc.steps, st)
	}
}

// drawManyKeys uses enough keys that each rank retires two batches, and some again.
func (w *scriptWriter) drawManyKeys(n int) (steps []*step) {
	for i := range 700 {
		if w.OneIn(8) {
			i = w.IntN(i + 1)
		}
		steps = append(steps, w.drawRound(n, fmt.Sprint(i), 40))
	}
	return steps
}

var simulatedKinds = append(slices.Clone(model.Kinds[:len(model.Kinds)-2]), round.AllReduce, round.Reduce, round.Gather)

// drawRound injects a fault once in odds.
func (w *scriptWriter) drawRound(n int, key string, odds int) *step {
	r := model.Draw(w.Dice, trial.Pick(w.Dice, simulatedKinds...), n, w.IntN(20))
	st := &step{kind: r.Kind, round: r, key: key, detached: w.OneIn(3), atomic: r.Kind == round.Agree || w.OneIn(6)}
	if (r.Kind == round.Reduce || r.Kind == round.Gather) && !st.atomic && w.OneIn(2) {
		st.quorum, st.cutoff = w.Between(1, n), trial.Pick(w.Dice, 0, 5*time.Millisecond, 50*time.Millisecond, horizon)
	}
	if w.big > 0 && w.OneIn(2) {
		w.big--
		if r.Len = w.Between(17_000, 20_000); st.quorum > 0 && w.OneIn(2) {
			r.Len = 300_000
		}
	}
	if w.OneIn(odds) {
		w.inject(st, trial.Pick(w.Dice, r.Ranks()...), invalid, withdrawn, aborted, mismatched, cancelled, cancelled, cancelled, late, timedOut)
	}
	switch transfer := r.Kind == round.Transfer; {
	case st.fault == aborted && transfer:
		st.fault = withdrawn
	case st.fault == mismatched && n == 1:
		st.fault = late
	case st.fault == mismatched && !transfer && w.OneIn(2):
		st.other = model.Draw(w.Dice, trial.Pick(w.Dice, round.Barrier, round.AllReduce, round.Broadcast, round.AllToAll, round.Gather, round.Gather), n, w.IntN(20))
	}
	return st
}

// mayHideSender makes some transfers end in a receive from any rank. That gets a key of
// its own, so that it can meet no other step's send, and no fault by which it would give
// up before it has taken a turn, since the sender would wait for ever. Nor may its rank
// go on meanwhile, since leaving the scope would end it.
func (w *scriptWriter) mayHideSender(st *step, number int) *step {
	if st.kind == round.Transfer && (st.fault == none || st.culprit == st.round.Root && st.fault != timedOut) && w.OneIn(2) {
		st.anySender, st.detached, st.key = true, false, fmt.Sprint("any ", number)
	}
	return st
}

func (w *scriptWriter) inject(st *step, culprit int, faults ...fault) {
	st.fault, st.culprit, st.cause = trial.Pick(w.Dice, faults...), culprit, w.Fault()
}

func barrier(d *trial.Dice, n int, key string) *step {
	return &step{kind: round.Barrier, round: model.Draw(d, round.Barrier, n, 0), key: key, vital: true}
}

// drawResync puts the ranks out of step first, and may fail one resync.
func (w *scriptWriter) drawResync(n int) (steps []*step) {
	drift := barrier(w.Dice, n, "a")
	drift.detached, drift.absent = true, make([]bool, n)
	for range w.Between(1, n) {
		drift.absent[w.IntN(n)] = true
	}
	if w.inject(drift, w.IntN(n), drifted); n <= 4 && w.OneIn(8) {
		drift.fault = flooded
		steps = append(steps, barrier(w.Dice, n, "")) // so that all have made their earlier calls
	}
	steps = append(steps, drift)
	if w.OneIn(3) {
		failing := &step{kind: round.Resync}
		w.inject(failing, w.IntN(n), withdrawn, cancelled, cancelled)
		steps = append(steps, failing)
	}
	return append(steps, &step{kind: round.Resync})
}

func (w *scriptWriter) drawSplit(members []int, depth int, last bool) *step {
	st := &step{kind: round.Split, key: "a"}
	if w.OneIn(3) {
		w.inject(st, w.IntN(len(members)), withdrawn, cancelled, cancelled, cancelled)
	}
	const colours = 2
	for range members {
		st.colours, st.orders = append(st.colours, w.Between(-1, 2*colours)%colours), append(st.orders, w.IntN(3))
	}
	for colour := range colours {
		var sub []int
		for order := range 3 {
			for i, member := range members {
				if st.colours[i] == colour && st.orders[i] == order {
					sub = append(sub, member)
				}
			}
		}
		switch {
		case len(sub) == 0:
			st.inner = append(st.inner, &script{})
		case st.fault != none: // the Split may admit only some, and those must not wait for the rest
			st.inner = append(st.inner, w.drawAfterFault(sub, st.cause))
		case w.OneIn(3):
			sc := w.drawQuit(sub)
			sc.quit.viaParent = last && w.OneIn(2)
			st.inner = append(st.inner, sc)
		default:
			st.inner = append(st.inner, w.drawScript(sub, depth+1, true))
		}
	}
	return st
}

// drawAfterFault is a barrier that cause may fail, sometimes inside an opened scope.
func (w *scriptWriter) drawAfterFault(members []int, cause error) *script {
	alone := func(st *step) *script {
		sc := &script{members: members}
		st.cause = cause
		sc.add(st)
		return sc
	}
	sc := alone(barrier(w.Dice, len(members), ""))
	if w.OneIn(2) {
		sc = alone(&step{kind: round.Open, culprit: w.IntN(len(members)), inner: []*script{sc}})
	}
	return sc
}

func (w *scriptWriter) drawOpenedScope(kind round.Kind, members []int, depth int) *step {
	st := &step{kind: kind, culprit: w.IntN(len(members))}
	if kind == round.Open && w.OneIn(3) {
		w.inject(st, st.culprit, decoyed)
	}
	opener := st.culprit
	if kind == round.Open && w.OneIn(3) {
		st.among, opener = drawAmong(w.Dice, len(members), st.culprit)
		all := members
		members = nil
		for _, place := range st.among {
			members = append(members, all[place])
		}
	}
	if !w.OneIn(3) {
		st.inner = []*script{w.drawScript(members, depth+1, false)}
		return st
	}
	sc := w.drawQuit(members)
	sc.quit.interrupts = kind == round.Run || sc.quit.rank == opener
	st.inner = []*script{sc}
	return st
}

// drawQuit opens with a barrier, so that every rank is in the scope by the quit.
func (w *scriptWriter) drawQuit(members []int) *script {
	sc, n := &script{members: members}, len(members)
	sc.add(barrier(w.Dice, n, ""))
	for range w.Between(1, 4) {
		st := w.drawRound(n, trial.Pick(w.Dice, "", "a"), 6)
		st.shorthanded = true
		sc.add(st)
	}
	sc.quit = &quit{rank: w.IntN(n), before: w.Between(1, len(sc.steps)-1), cause: w.Fault()}
	return sc
}

// drawAmong returns some of n ranks in any order, and the opener's place among them.
func drawAmong(d *trial.Dice, n, opener int) (among []int, place int) {
	among = d.Perm(n)[:d.Between(1, n)]
	if place = slices.Index(among, opener); place < 0 {
		place = d.IntN(len(among))
		among[place] = opener
	}
	return among, place
}
