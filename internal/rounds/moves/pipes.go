package moves

import "github.com/troupe-engine/troupe/internal/rounds/round"

// Alignment is where data begins, in a frame and in a buffer that is cut up. The
// kernel copies up to three times more slowly between addresses that differ by less.
const Alignment = 64

// Pipes carry bytes between the calls of a round, in order for each pair. A
// transport implements them.
type Pipes interface {
	// Do carries out all of a stage at once, and returns when it is done.
	Do(*Stage) error
	// Await returns once every seat has posted the current step of the job's Boards.
	// The peers may first have to copy about so many bytes.
	Await(bytes int) error
	// Wake ends the sleep of a seat that is in Await.
	Wake(seat int)
	// Scratch returns aligned memory that lasts until the next Scratch.
	Scratch(bytes int) []byte
}

// A Stage is a set of sends and receives that may go on at once. None is empty,
// and each send matches one receive.
type Stage struct {
	Sends    []Send
	Receives []Receive
}

// Bytes returns how many the stage sends and receives.
func (s *Stage) Bytes() (n int) {
	for i := range s.Sends {
		n += len(s.Sends[i].Data)
	}
	for i := range s.Receives {
		n += len(s.Receives[i].Into)
	}
	return n
}

// A Peer is another rank's call.
type Peer struct {
	Rank   int // in the whole group
	Serial uint64
}

// A Send gives a peer a copy of Data.
type Send struct {
	To   Peer
	Data []byte
}

// A Receive takes the next len(Into) bytes from a peer.
type Receive struct {
	From Peer
	Into []byte

	call     *round.Call // if set, the bytes are combined with mine
	mine     []byte
	mineLast bool
}

// Verbatim reports whether the bytes may be read straight into Into.
func (r *Receive) Verbatim() bool { return r.call == nil }

// Take uses the bytes that belong at offset. They are aligned, and whole elements.
func (r *Receive) Take(offset int, chunk []byte) {
	dst := r.Into[offset : offset+len(chunk)]
	switch {
	case r.Verbatim():
		copy(dst, chunk)
	case r.mineLast:
		Combine(r.call, dst, chunk, r.mine[offset:])
	default:
		Combine(r.call, dst, r.mine[offset:], chunk)
	}
}

// A PeerError is how Pipes say that another rank caused their failure.
type PeerError struct {
	Rank int // in the whole group
	Err  error
}

// Error returns the text of Err.
func (e *PeerError) Error() string { return e.Err.Error() }
