package loops

import "github.com/troupe-engine/troupe/internal/numeric/cores"

// A job is work in units that do not depend on each other, or on how they are grouped.
type job interface{ run(lo, hi int) }

const (
	// pieceElements is about how much of a job a core takes at once.
	pieceElements = 1 << 16
	// leastSplit is the size from which waking another core pays.
	leastSplit = 3 * pieceElements
)

// share runs a job's units, each of about so many elements, with the help of any idle cores.
func share[J job](p *cores.Pool, j J, units, each int) {
	switch {
	case units*each >= leastSplit:
		split(p, j, units, max(1, pieceElements/each))
	case units*each > 0:
		j.run(0, units)
	}
}

// split is apart so that only a large job moves to the heap.
//
//go:noinline
func split[J job](p *cores.Pool, j J, units, size int) {
	err := p.Split(units, size, func(lo, hi int) error {
		j.run(lo, hi)
		return nil
	})
	if err != nil {
		panic(err) // which is what it was, on a helper's goroutine
	}
}
