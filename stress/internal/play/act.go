// Package play performs rounds with planned faults through the public API, and
// checks what each rank gets. It serves in one process and across several.
package play

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/rounds/round"
	"github.com/troupe-engine/troupe/stress/internal/model"
	"github.com/troupe-engine/troupe/stress/internal/trial"
)

// A Fault is what goes wrong in an act.
type Fault string

// The faults. Each has one culprit.
const (
	None        Fault = "no fault"
	Cancel      Fault = "a cancel"           // at any moment, so the round may succeed
	Storm       Fault = "a storm of cancels" // likewise, on every rank
	EarlyCancel Fault = "an early cancel"
	Abort       Fault = "an abort"
	Mismatch    Fault = "a mismatch"
	BadArgument Fault = "a bad argument"
	Late        Fault = "a late rank" // it comes after the others' deadline
	Straggler   Fault = "a straggler" // it comes after a quorum has gone on without it
)

// Faults lists them all.
var Faults = []Fault{Cancel, Storm, EarlyCancel, Abort, Mismatch, BadArgument, Late, Straggler}

// An Act is one round and its fault. The same dice draw the same act in every process.
type Act struct {
	Key    string
	Atomic bool
	// Remote says that the ranks are those of a job. An error then keeps only
	// its text, and some ranks may succeed while others fail.
	Remote bool
	// Copied says that each process has drawn the act for itself.
	Copied bool

	fault     Fault
	round     *model.Round
	other     *model.Round // what the culprit of a mismatch brings, unless only its step differs
	culprit   int
	companion int // another rank of the round
	cause     error

	// An ambush holds its cancels until the last rank calls, so that they land
	// while the data moves.
	ambush   bool
	moving   time.Duration // about how long that takes, if not just a moment
	awaited  atomic.Int32
	complete chan struct{}

	succeeded, failed atomic.Bool
}

// Draw returns an act among size ranks.
func Draw(d *trial.Dice, size int, fault Fault) *Act {
	kind := trial.Pick(d, model.Kinds...)
	switch {
	case size == 1 && (fault == Mismatch || fault == Late || fault == Straggler):
		fault = EarlyCancel
	case fault == Straggler:
		kind = trial.Pick(d, round.Reduce, round.Gather, round.ReduceValue)
	case d.OneIn(4) || kind == round.Transfer && fault == Abort:
		kind = round.AllReduce
	}
	return drawOfKind(d, size, fault, kind)
}

func drawOfKind(d *trial.Dice, size int, fault Fault, kind round.Kind) *Act {
	a := &Act{fault: fault, round: model.Draw(d, kind, size, model.Length(d)), cause: fmt.Errorf("injected fault (%d)", d.Uint32())}
	a.complete = make(chan struct{})
	a.Atomic = fault != Straggler && (kind == round.Agree || d.OneIn(6))
	ranks := a.round.Ranks()
	if a.ambush = (fault == Cancel || fault == Storm) && d.OneIn(4); a.ambush {
		a.round.Len = d.Between(20_000, 60_000)
	}
	a.awaited.Store(int32(len(ranks)))
	i := d.IntN(len(ranks))
	a.culprit, a.companion = ranks[i], ranks[(i+1)%len(ranks)]
	if fault == Straggler {
		a.culprit, a.companion = (a.round.Root+d.Between(1, size-1))%size, a.round.Root
	}
	if fault == Mismatch && kind != round.Transfer && d.OneIn(2) {
		a.other = model.Draw(d, round.AllReduce, size, a.round.Len+1)
	}
	return a
}

func (a *Act) String() string {
	return fmt.Sprintf("%v, with %s at rank %d", a.round, a.fault, a.culprit)
}

// An Outcome is how one rank's call ended.
type Outcome struct {
	Made bool // false if the rank has no part in the round
	Err  error

	act      *Act
	rank     int
	buffers  model.Buffers
	checksum uint32
}

// Perform makes r's call. The error is one that the act does not account for,
// such as a wrong value, or a failure with another cause, which it wraps.
func (a *Act) Perform(ctx context.Context, d *trial.Dice, r *collectives.Rank) (*Outcome, error) {
	id, brought := r.ID(), a.round
	o := &Outcome{act: a, rank: id, Made: slices.Contains(a.round.Ranks(), id)}
	if !o.Made {
		return o, nil
	}
	if id == a.culprit && a.other != nil {
		brought = a.other
	}
	o.buffers = brought.Buffers(id)
	o.checksum = o.buffers.Checksum()
	held := a.fault == Late || a.fault == Straggler
	cue := collectives.Key("cue " + a.Key)
	if held && id == a.culprit {
		if _, o.Err = collectives.Receive[bool](ctx, r, a.companion, cue); o.Err != nil {
			return o, o.Err
		}
	}
	d.Dawdle()
	got, err := a.call(ctx, d, r, brought, o.buffers)
	o.Err = err
	problem := a.judge(o, got)
	o.scribble()
	if held && id == a.companion && problem == nil {
		problem = collectives.Send[bool](ctx, r, nil, a.culprit, cue)
	}
	return o, problem
}

func (a *Act) call(ctx context.Context, d *trial.Dice, r *collectives.Rank, brought *model.Round, b model.Buffers) (model.Result, error) {
	opts := []collectives.Option{collectives.Key(a.Key)}
	if a.Atomic {
		opts = append(opts, collectives.Atomic())
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var contributors []int
	switch guilty := r.ID() == a.culprit; {
	case a.fault == Storm || a.fault == Cancel && guilty:
		d, cancelled := d.Fork(), make(chan struct{})
		go func() {
			defer close(cancelled)
			if a.ambush && !a.Copied {
				select {
				case <-a.complete:
				case <-ctx.Done():
				}
				if d.Dawdle(); a.moving > 0 {
					time.Sleep(time.Duration(d.Int64N(int64(a.moving))))
				}
			} else {
				d.Linger()
			}
			cancel(a.cause)
		}()
		defer func() { <-cancelled }()
	case a.fault == Late && !guilty:
		var stop context.CancelFunc
		ctx, stop = context.WithTimeoutCause(ctx, time.Duration(d.IntN(300))*time.Microsecond, a.cause)
		defer stop()
	case a.fault == Straggler:
		k := a.round.Size - 1
		if a.Remote { // if a process dies, the quorum must not come to need the straggler
			k = 1
		}
		opts = append(opts, collectives.Quorum(k, time.Duration(d.IntN(200))*time.Microsecond, &contributors))
	case !guilty:
	case a.fault == EarlyCancel:
		cancel(a.cause)
	case a.fault == Abort:
		return model.Result{}, cmp.Or(collectives.Abort(r, a.cause, opts...), a.cause)
	case a.fault == Mismatch && a.other == nil:
		opts = append(opts, collectives.Step(1))
	case a.fault == BadArgument:
		opts = append(opts, collectives.Quorum(-1, 0, nil))
	}
	if a.ambush && a.awaited.Add(-1) == 0 {
		close(a.complete)
	}
	got, err := brought.Call(ctx, r, b, opts...)
	got.Contributors = contributors
	return got, err
}

func (a *Act) judge(o *Outcome, got model.Result) error {
	racy := a.fault == Cancel || a.fault == Storm || a.fault == Late && a.Remote
	switch {
	case o.Err == nil && !racy && a.fault != None && (a.fault != Straggler || o.rank == a.culprit):
		return fmt.Errorf("%v: rank %d succeeded", a, o.rank)
	case o.Err == nil:
		a.succeeded.Store(true)
		if slices.Contains(got.Contributors, a.culprit) {
			return fmt.Errorf("%v: the contributors are %v", a, got.Contributors)
		}
		if err := a.round.Check(o.rank, o.buffers, got); err != nil {
			return err
		}
	case (a.Atomic || !a.Remote) && o.buffers.Checksum() != o.checksum:
		return fmt.Errorf("%v: the call of rank %d failed, and its buffers were written: %v", a, o.rank, o.Err)
	case racy && errors.Is(o.Err, collectives.ErrUndecided): // the keeper was slow, and the context has ended
	case !a.explains(o):
		return fmt.Errorf("%v: rank %d failed for another cause: %w", a, o.rank, o.Err)
	default:
		a.failed.Store(true)
	}
	if a.succeeded.Load() && a.failed.Load() && a.fault != Straggler && (a.Atomic || !a.Remote) {
		return fmt.Errorf("%v: some ranks succeeded and some failed", a)
	}
	return nil
}

func (a *Act) explains(o *Outcome) bool {
	err := o.Err
	failed, _ := errors.AsType[*collectives.RoundError](err)
	caused := errors.Is(err, a.cause) || a.Remote && strings.Contains(err.Error(), a.cause.Error())
	if a.Remote && a.Atomic && errors.Is(err, troupe.ErrUnavailable) && strings.Contains(err.Error(), "gave up on the round") {
		return a.fault == Cancel || a.fault == Storm || a.fault == Late
	}
	switch a.fault {
	case None:
		return false
	case Mismatch:
		return errors.Is(err, collectives.ErrMismatch)
	case BadArgument:
		return errors.Is(err, troupe.ErrInvalidArgument) && failed != nil && failed.Rank == a.culprit
	case Straggler:
		return errors.Is(err, collectives.ErrLeftOut) && (o.rank == a.culprit || a.Remote && o.rank != a.round.Root)
	case Late:
		return caused && errors.Is(err, context.DeadlineExceeded) && failed != nil && (a.Remote || slices.Contains(failed.Missing, a.culprit))
	case Storm:
		return caused && errors.Is(err, context.Canceled)
	}
	return caused && (failed == nil || failed.Rank == a.culprit)
}

// scribble reuses the buffers at once, as a caller may. If the engine still
// reads them some rank gets a wrong value, and if it writes them Recheck tells.
func (o *Outcome) scribble() {
	for _, values := range append([][]float32{o.buffers.Dst, o.buffers.Src}, o.buffers.Parts...) {
		for done := copy(values, []float32{12345}); done < len(values); done *= 2 { // a loop is slow under -race
			copy(values[done:], values[:done])
		}
	}
	o.checksum = o.buffers.Checksum()
}

// Recheck returns an error if the buffers have been written since the call returned.
func (o *Outcome) Recheck() error {
	if o.buffers.Checksum() != o.checksum {
		return fmt.Errorf("%v: the buffers of rank %d were written after its call had returned %v", o.act, o.rank, o.Err)
	}
	return nil
}
