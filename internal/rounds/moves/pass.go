package moves

import (
	"sort"

	"github.com/troupe-engine/troupe/internal/numeric/elem"
)

// A Pass is the data of one round, where all of it is in reach. It holds only
// slices and numbers, and no call, so a collective does not depend on whose memory
// the slices lie in. Its lists are by seat: in rank order, without the ranks that
// a quorum has left out.
type Pass struct {
	Elem elem.Type
	Op   elem.Op
	Root int // its seat

	// A seat's Dst may overlap its Src, so read a range of every Src before writing
	// that range of any Dst. A seat that brings or gets nothing has nil.
	Srcs, Dsts [][]byte
	// Ends is the element of the whole at which each seat's part ends, in a
	// partitioned round.
	Ends []int
	// Members is set only for Collective.Collect.
	Members []Member
}

// A Member is what one seat brings besides its Src. The fields are those of round.Call.
type Member struct {
	Rank, Part, Tag int
	Parts           [][]byte
}

// Part returns the first part that ends after element at: its seat, and the range
// of the whole that it covers.
func (p *Pass) Part(at int) (seat, start, end int) {
	if seat = sort.SearchInts(p.Ends, at+1); seat > 0 {
		start = p.Ends[seat-1]
	}
	return seat, start, p.Ends[seat]
}

// Tags returns a new list of the Members' tags.
func (p *Pass) Tags() []int {
	tags := make([]int, len(p.Members))
	for i := range tags {
		tags[i] = p.Members[i].Tag
	}
	return tags
}

// Reset forgets the buffers, and keeps the lists' memory for another round.
func (p *Pass) Reset() {
	clear(p.Srcs)
	clear(p.Dsts)
	clear(p.Members)
	p.Srcs, p.Dsts, p.Ends, p.Members = p.Srcs[:0], p.Dsts[:0], p.Ends[:0], p.Members[:0]
}
