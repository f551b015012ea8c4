package round

// boundUnattended bounds what is kept for ranks that have not come. ks has just changed,
// or is nil.
func (t *Table) boundUnattended(s *Scope, ks *keySeries) {
	// The laggards keep their count, and lose only the reason for each failure.
	for ks != nil && min(s.unattended.Len(), ks.rounds.Len()) > t.limits.Remembered && ks.rounds.At(0).waiting == 0 {
		oldest := ks.rounds.At(0)
		if !oldest.decided {
			t.fail(oldest, oldest.dropped[0].rank, oldest.dropped[0].cause)
		}
		ks.lastForgotten = oldest.failure
		t.forgetOldest(ks)
	}
	for s.unattended.Len() > t.limits.Unattended {
		r := s.unattended.Front().Value.(*round)
		if r.series.id.Class == Resyncs { // the cure for being out of step cannot be its cause
			r.markAttended()
			continue
		}
		for _, rank := range r.missing() {
			t.depart(s, &departure{rank: rank, cause: ErrLagging})
		}
	}
}
