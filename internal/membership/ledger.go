package membership

import (
	"fmt"
	"slices"

	"github.com/troupe-engine/troupe/internal/errs"
)

// How much a Ledger remembers.
const (
	keptVerdicts    = 8192
	keptGenerations = 8
)

// A Ballot names one agreement. Serial grows for one Origin.
type Ballot struct {
	Generation int    `json:"G"` // in which the round took place
	Origin     int    `json:"O"` // the rank whose call names the round
	Serial     uint64 `json:"S"` // of that call
}

// A Ledger holds the latest verdicts, each written once. The zero value is empty.
type Ledger struct {
	Written []Entry  // oldest first
	Floors  []Ballot // for each generation and origin, the highest ballot that was dropped
	Oldest  int      // the generations before this one are dropped whole

	index map[Ballot]bool // of Written; built on first use, as after decoding
}

// An Entry is one verdict.
type Entry struct {
	Ballot
	Commit bool `json:"C,omitzero"` // false means that the round failed
}

var errForgotten = fmt.Errorf("%w: only the latest %d, of the latest %d generations, are kept", errs.Undecided, keptVerdicts, keptGenerations)

// Lookup returns b's verdict, if it has one. A ballot that may have had one is an error.
func (l *Ledger) Lookup(b Ballot) (commit, found bool, err error) {
	if l.index == nil {
		l.index = make(map[Ballot]bool, len(l.Written))
		for _, e := range l.Written {
			l.index[e.Ballot] = e.Commit
		}
	}
	if commit, found = l.index[b]; found {
		return commit, true, nil
	}
	if i := l.floor(b); b.Generation < l.Oldest || i >= 0 && b.Serial <= l.Floors[i].Serial {
		return false, false, errForgotten
	}
	return false, false, nil
}

func (l *Ledger) floor(b Ballot) int {
	return slices.IndexFunc(l.Floors, func(f Ballot) bool { return f.Generation == b.Generation && f.Origin == b.Origin })
}

func (l *Ledger) decide(b Ballot, commit bool) (bool, error) {
	if written, found, err := l.Lookup(b); found || err != nil {
		return written, err
	}
	l.index[b] = commit
	l.Written = append(l.Written, Entry{b, commit})
	if len(l.Written) > keptVerdicts {
		dropped := l.Written[0].Ballot
		l.Written = l.Written[1:]
		delete(l.index, dropped)
		if i := l.floor(dropped); i >= 0 {
			l.Floors[i].Serial = max(l.Floors[i].Serial, dropped.Serial)
		} else {
			l.Floors = append(l.Floors, dropped)
		}
	}
	return commit, nil
}

func (l *Ledger) advance(generation, oldestOpen int) {
	l.Oldest = min(generation-keptGenerations+1, oldestOpen)
	l.Floors = slices.DeleteFunc(l.Floors, func(f Ballot) bool { return f.Generation < l.Oldest })
}

// copy shares only the entries, which never change.
func (l *Ledger) copy() *Ledger {
	return &Ledger{Written: slices.Clip(l.Written), Floors: slices.Clone(l.Floors), Oldest: l.Oldest}
}
