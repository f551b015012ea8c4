package netround

import (
	"sort"

	"github.com/troupe-engine/troupe/internal/rounds/board"
)

// maxFlatSeats is the most ranks that each write to all the others.
const maxFlatSeats = 16

// A layout says how the seats of a scope lie in processes and on hosts. It decides how
// their rounds go, and is the same on all of them.
type layout struct {
	oneProcess bool
	// boards says that they lie in several processes of one host, and can meet there.
	boards bool
	// flat says that the exchange is one step, from each seat to all. In shared memory a
	// message costs far less than a step does when processes take turns on a core.
	flat bool
	// perProcess is the size of the moves.Blocks that the seats can be cut into, or 1.
	perProcess int
	perHost    int // as in moves.Job
}

// pairLayout is that of a transfer, whatever its scope's.
var pairLayout = layout{perProcess: 1, perHost: 1}

func (m *Machine) layoutOf(members []int) layout {
	if m.isEveryone(members) {
		return m.layoutOfAll
	}
	return m.findLayout(members)
}

func (m *Machine) isEveryone(members []int) bool {
	return len(members) == m.size && &members[0] == &m.everyone[0]
}

func (m *Machine) findLayout(members []int) layout {
	n := len(members)
	processes, distinct := make([]int, n), map[int]bool{}
	for seat, rank := range members {
		processes[seat] = sort.SearchInts(m.firsts, rank+1) - 1
		distinct[processes[seat]] = true
	}
	perProcess := commonRun(n, func(a, b int) bool { return processes[a] == processes[b] })
	l := layout{oneProcess: len(distinct) == 1, perProcess: perProcess & -perProcess}
	l.perHost = commonRun(n, func(a, b int) bool { return m.sameHost(processes[a], processes[b]) })
	l.boards = !l.oneProcess && l.perHost == n && n/l.perProcess <= board.MaxSeats
	l.flat = l.boards && len(distinct) == n && n > 2 && n <= maxFlatSeats
	return l
}

func (m *Machine) sameHost(a, b int) bool {
	return a == b || m.Hosts != nil && m.Hosts[a] != 0 && m.Hosts[a] == m.Hosts[b]
}

// commonRun returns the greatest length that cuts n seats into runs that are each together.
func commonRun(n int, together func(a, b int) bool) int {
	run := n
	for seat := 1; seat < n; seat++ {
		if !together(seat-1, seat) {
			for rest := seat; rest > 0; { // their greatest common divisor
				run, rest = rest, run%rest
			}
		}
	}
	return run
}
