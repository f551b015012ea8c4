package shm

// The sizes that a ring may have, which are also powers of two.
const (
	MinRingBytes = 64 << 10
	MaxRingBytes = 2 << 20
)

// An Offer is what one process brings to [Pair].
type Offer struct {
	// Boards is for the peer to read. If it is nil, the offer is declined.
	Boards *Segment
	// RingBytes is how much this process can write before the peer has read any.
	RingBytes int
}

// A Peer is another process of this host.
type Peer struct {
	Ring   *Ring
	Boards *Segment // read-only
}

// Close ends the ring and unmaps all the memory. Neither may be in use, or be used again.
func (p *Peer) Close() {
	p.Ring.Close()
	p.Ring.out.Close()
	p.Ring.in.Close()
	p.Boards.Close()
}

// A Segment is mapped memory.
type Segment struct {
	// Bytes must not be touched after Close.
	Bytes []byte
	fd    int // or -1, in a peer's segment
}
