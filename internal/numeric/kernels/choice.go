package kernels

// A choice holds one kernel's assembly for each level of variant. Level 0 is plain Go, and has none.
type choice[Args any] [3]assembly[Args]

// An assembly works on whole vectors, of so many elements.
type assembly[Args any] struct {
	run   func(*Args)
	lanes int
}

// maxTurnBytes is the most that a kernel takes of one input at once: two of the widest vectors.
const maxTurnBytes = 128

// set also serves the levels above, until they get their own.
func (c *choice[Args]) set(level int, run func(*Args), lanes int) {
	for ; level < len(c); level++ {
		c[level] = assembly[Args]{run, lanes}
	}
}

// best has no run if the twin must do the work.
func (c *choice[Args]) best() assembly[Args] { return c[active.level] }
