package netround

import (
	"slices"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/rounds/round"
)

var errMissedResync = errs.New(round.ErrOutOfStep, "out of step: a resync that failed on it succeeded on others; every rank must call Resync")

// keepUnattended remembers a round that ended without this rank, within the bounds.
func (s *scope) keepUnattended(x *exchange) {
	if s.unattended == nil {
		s.unattended = map[*exchange]struct{}{}
	}
	s.unattended[x] = struct{}{}
	for ks := x.series; min(len(s.unattended), ks.rounds.Len()) > s.Limits.Remembered; {
		oldest := ks.rounds.Get(max(ks.next, ks.forgotten))
		if _, ended := s.unattended[oldest]; !ended {
			break
		}
		if ks.lastForgotten = oldest.failure; oldest.failure == nil && len(oldest.drops) > 0 {
			ks.lastForgotten = &round.Failure{Cause: oldest.drops[0].cause}
		}
		s.forget(oldest)
	}
	if len(s.unattended) > s.Limits.Unattended {
		s.fallOutOfStep(round.ErrLagging)
	}
}

// forget keeps only the count of a round that this rank has yet to come to.
func (s *scope) forget(x *exchange) {
	x.series.forgotten = max(x.series.forgotten, x.number+1)
	x.series.rounds.Delete(x.number)
	s.matcher.Remove(&x.early)
	delete(s.unattended, x)
}

func (s *scope) forgetUnattended() {
	for x := range s.unattended {
		s.forget(x)
	}
	s.unattended = nil
}

// beginForgotten tells the others, since the round may not have ended for all of them.
func (x *exchange) beginForgotten() {
	switch c := x.call; {
	case c.Kind == round.Skip:
		x.withdraw(c.Withdrawn, nil)
	case c.Quorum > 0 && c.Rank != c.Root:
		x.withdraw(round.ErrForgotten, nil)
	default:
		x.failAll(round.Forgotten(c, x.series.lastForgotten))
	}
}

func (s *scope) fallOutOfStep(cause error) {
	s.forgetUnattended()
	if s.lagging == nil && s.left == nil {
		s.lagging = &round.Failure{Rank: s.self, Cause: cause}
		s.announceLag()
		s.stopAccepting(func(c *round.Call) bool { return c.From == round.AnySender }, s.lagging)
	}
}

// announceLag waits until this rank has entered, and so knows whom to tell.
func (s *scope) announceLag() {
	if s.lagging != nil && s.members != nil {
		s.lagging.Rank = s.self
		m := s.message(lagMessage)
		m.counts, m.cause = s.takeCounts(), s.lagging.Cause
		s.tellMembers(m)
	}
}

// followResync catches up with a rank that has finished a resync before this one.
func (s *scope) followResync(epoch uint64) {
	attending := false
	if ks := s.series.Get(resyncSeries); ks != nil {
		x := ks.rounds.Get(int64(epoch) - 1)
		attending = x != nil && x.call != nil
	}
	s.realign(epoch)
	if !attending {
		s.fallOutOfStep(errMissedResync)
	}
}

// realign makes every count in s start again.
func (s *scope) realign(epoch uint64) {
	if epoch <= s.epoch {
		return
	}
	for _, x := range slices.Clone(s.calls) {
		if x.series.key != resyncSeries {
			x.fail(&round.Failure{Rank: round.Nobody, Cause: round.ErrResynced})
		}
	}
	for x := range s.unattended {
		if x.series.key != resyncSeries {
			delete(s.unattended, x)
		}
	}
	s.matcher.Realign()
	resyncs := s.series.Get(resyncSeries)
	s.epoch, s.lagging, s.series = epoch, nil, seriesMap{}
	if resyncs != nil {
		s.series.Add(resyncSeries, resyncs)
	}
	s.unreported = slices.DeleteFunc(s.unreported, func(ks *keySeries) bool { return ks != resyncs })
	s.departures = slices.DeleteFunc(s.departures, func(d *departure) bool { return !d.final })
}
