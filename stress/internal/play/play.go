package play

import (
	"context"
	"time"

	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/rounds/round"
	"github.com/troupe-engine/troupe/stress/internal/trial"
)

// A Play is acts that each rank goes through at its own pace.
type Play []*Act

// Write returns a play of n acts on one key. About half have one of faults, and
// the last has none.
func Write(d *trial.Dice, size, n int, key string, faults ...Fault) (p Play) {
	for i := range n {
		fault := None
		if len(faults) > 0 && i < n-1 && d.OneIn(2) {
			fault = trial.Pick(d, faults...)
		}
		p = append(p, Draw(d, size, fault))
		p[i].Key = key
	}
	return p
}

// WriteCancelled returns n acts that are all cancelled, of the kinds whose data goes straight to its destination.
func WriteCancelled(d *trial.Dice, size, n int) (p Play) {
	for range n {
		kind := trial.Pick(d, round.AllReduce, round.Broadcast, round.Broadcast, round.AllGatherInto, round.Transfer)
		p = append(p, drawOfKind(d, size, trial.Pick(d, Cancel, Storm), kind))
	}
	return p
}

// InJob marks the acts as [Act.Remote], and returns p.
func (p Play) InJob() Play {
	for _, a := range p {
		a.Remote = true
	}
	return p
}

// Enlarge gives each round from a quarter of so many bytes to all of them, and has
// its cancels land while its data moves, at rate bytes a second. It returns p, which
// must have no Mismatch.
func (p Play) Enlarge(d *trial.Dice, bytes, rate int) Play {
	for _, a := range p {
		a.round.Len, a.ambush = d.Between(bytes/16, bytes/4), a.fault == Cancel || a.fault == Storm
		a.moving = time.Duration(4*a.round.Len) * time.Second / time.Duration(rate)
	}
	return p
}

// Faults counts the acts that have one.
func (p Play) Faults() (n int) {
	for _, a := range p {
		if a.fault != None {
			n++
		}
	}
	return n
}

// Perform takes r through the play, until an error that its act does not account
// for. It returns the outcomes so far, by act.
func (p Play) Perform(ctx context.Context, d *trial.Dice, r *collectives.Rank) (outcomes []*Outcome, err error) {
	for _, a := range p {
		o, problem := a.Perform(ctx, d, r)
		if outcomes, err = append(outcomes, o), problem; err != nil {
			break
		}
	}
	for _, o := range outcomes {
		if problem := o.Recheck(); problem != nil {
			return outcomes, problem
		}
	}
	return outcomes, err
}
