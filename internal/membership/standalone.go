package membership

// Decide writes commit for b unless it has a verdict, and returns the verdict. It is for a
// Ledger that no keeper has, whose generations are known only from its ballots.
func (l *Ledger) Decide(b Ballot, commit bool) (bool, error) {
	if b.Generation-keptGenerations >= l.Oldest {
		l.advance(b.Generation, b.Generation)
	}
	return l.decide(b, commit)
}
