package netround

import (
	"encoding/binary"
	"math/bits"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/numeric/kernels"
	"github.com/troupe-engine/troupe/internal/rounds/round"
)

// segmentBytes is how much of a buffer goes through an algorithm at a time. It
// bounds scratch memory, keeps data in the cache between stages, and lets the
// levels of a tree work at once.
const segmentBytes = 1 << 20

// A Job is one rank's share of moving a round's data, after the exchange. It
// says what goes where; the Pipes that it is given move the bytes.
type Job struct {
	Call   *round.Call
	Rank   int // in the whole group
	Serial uint64

	seats   []int
	seat    int
	records []record
	offered []*summary // to the root of a quorum, by seat; nil for those left out

	pipes Pipes
	stage Stage
	err   error
}

// Pipes carry bytes between the calls of a round, in order for each pair.
type Pipes interface {
	// Do carries out all of a stage at once, and returns when it is done.
	Do(*Stage) error
	// Scratch returns aligned memory that lasts until the next Scratch.
	Scratch(bytes int) []byte
}

// A Stage's sends and receives are never empty, and each send matches one receive.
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
	Rank   int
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

	call     *round.Call // if set, the bytes are folded with mine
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
		fold(r.call, dst, chunk, r.mine[offset:])
	default:
		fold(r.call, dst, r.mine[offset:], chunk)
	}
}

// Run moves the data, and leaves the results in the call.
func (j *Job) Run(pipes Pipes) error {
	j.pipes = pipes
	switch c := j.Call; {
	case j.offered != nil:
		j.collectQuorum()
	case c.Quorum > 0:
		j.send(c.Root, c.Src)
	case c.Kind == round.AllReduce, c.Kind == round.Agree, c.Kind == round.Reduce:
		j.reduce()
	case c.Kind == round.ReduceScatter:
		j.reduceScatter()
	case c.Kind == round.Scan:
		j.scan()
	case c.Kind == round.Broadcast:
		j.broadcast()
	case c.Kind == round.AllGatherInto:
		j.allGather(partsOf(c.Dst, j.records, c.Elem.Size()))
	case c.Kind == round.AllGather, c.Kind == round.AllReduceValue:
		if j.err = allocateParts(c, j.records); j.err == nil {
			j.allGather(c.Got)
		}
	case c.Kind == round.Scatter, c.Kind == round.AllToAll:
		j.deal()
	case c.Kind == round.Transfer:
		j.gather(round.ReceiverSeat)
	default:
		j.gather(c.Root)
	}
	j.flush()
	return j.err
}

func (j *Job) peer(seat int) Peer { return Peer{j.seats[seat], j.records[seat].serial} }

func (j *Job) send(seat int, data []byte) {
	if len(data) > 0 {
		j.stage.Sends = append(j.stage.Sends, Send{j.peer(seat), data})
	}
}

func (j *Job) receive(seat int, into []byte) {
	if len(into) > 0 {
		j.stage.Receives = append(j.stage.Receives, Receive{From: j.peer(seat), Into: into})
	}
}

// receiveFolded sets into to the fold of mine and what seat sends.
func (j *Job) receiveFolded(seat int, into, mine []byte) {
	if len(into) > 0 {
		j.stage.Receives = append(j.stage.Receives, Receive{j.peer(seat), into, j.Call, mine, seat < j.seat})
	}
}

// flush ends a stage, and reports whether all has gone well so far.
func (j *Job) flush() bool {
	if j.err == nil && len(j.stage.Sends)+len(j.stage.Receives) > 0 {
		j.err = j.pipes.Do(&j.stage)
	}
	j.stage.Sends, j.stage.Receives = j.stage.Sends[:0], j.stage.Receives[:0]
	return j.err == nil
}

// others visits the other seats, starting after this one, so that the ranks do
// not all turn to the same peer first.
func (j *Job) others(yield func(seat int) bool) {
	for i := 1; i < len(j.seats) && yield((j.seat+i)%len(j.seats)); i++ {
	}
}

// broadcast passes segments down a binomial tree, sending one while it receives the next.
func (j *Job) broadcast() {
	c, n := j.Call, len(j.seats)
	place := (j.seat - c.Root + n) % n
	reach := place & -place
	if place == 0 {
		reach = 1 << bits.Len(uint(n-1))
	}
	var held []byte
	for rest := c.Dst; len(rest)+len(held) > 0 && j.flush(); {
		for distance := reach / 2; distance > 0; distance /= 2 {
			if place+distance < n {
				j.send((j.seat+distance)%n, held)
			}
		}
		size := min(len(rest), segmentBytes)
		held, rest = rest[:size], rest[size:]
		if place > 0 {
			j.receive((j.seat-reach+n)%n, held)
		}
	}
}

// allGather doubles the run of parts that each seat has, in log n stages.
func (j *Job) allGather(parts [][]byte) {
	n := len(j.seats)
	for have := 1; have < n && j.flush(); have *= 2 {
		for i := range min(have, n-have) {
			part := parts[(j.seat+i)%n]
			if i == 0 {
				part = j.Call.Src
			}
			j.send((j.seat-have+n)%n, part)
			j.receive((j.seat+have)%n, parts[(j.seat+have+i)%n])
		}
	}
	if j.flush() {
		elem.Copy(parts[j.seat], j.Call.Src)
	}
}

func (j *Job) gather(root int) {
	c := j.Call
	if j.seat != root {
		j.send(root, c.Src)
		return
	}
	if j.err = allocateParts(c, j.records); j.err != nil {
		return
	}
	copy(c.Got[root], c.Src)
	for seat := range j.others {
		j.receive(seat, c.Got[seat])
	}
}

func (j *Job) collectQuorum() {
	c := j.Call
	if j.err = allocateParts(c, j.records); j.err != nil {
		return
	}
	var parts [][]byte
	for seat, offer := range j.offered {
		switch {
		case offer == nil:
			c.Got[seat] = nil
			continue
		case offer.inline:
			copy(c.Got[seat], offer.payload)
		default:
			j.receive(seat, c.Got[seat])
		}
		parts = append(parts, c.Got[seat])
	}
	if j.flush() && c.Kind == round.Reduce {
		kernels.Reduce(c.Elem, c.Op, [][]byte{c.Dst}, parts, 0, c.Len)
	}
}

// deal runs a scatter or an all-to-all. The lengths go first, pair by pair,
// since in the exchange there would be n² of them.
func (j *Job) deal() {
	const lengthBytes = 8
	c, n := j.Call, len(j.seats)
	sends := func(seat int) bool { return c.Kind == round.AllToAll || seat == c.Root }
	lengths := j.pipes.Scratch(2 * n * lengthBytes)
	for seat := range j.others {
		if sends(j.seat) {
			j.send(seat, binary.LittleEndian.AppendUint64(lengths[seat*lengthBytes:][:0], uint64(len(c.Parts[seat]))))
		}
		if sends(seat) {
			j.receive(seat, lengths[(n+seat)*lengthBytes:][:lengthBytes])
		}
	}
	if !j.flush() {
		return
	}
	for seat := range j.records {
		length := uint64(0)
		if seat == j.seat && sends(seat) {
			length = uint64(len(c.Parts[seat]))
		} else if sends(seat) {
			length = binary.LittleEndian.Uint64(lengths[(n+seat)*lengthBytes:])
		}
		if length >= maxBytes {
			j.err = errs.New(errs.ResourceExhausted, "a part of %d bytes is too large", length)
			return
		}
		j.records[seat].bytes = int(length)
	}
	if j.err = allocateParts(c, j.records); j.err != nil {
		return
	}
	for seat := range j.others {
		if sends(j.seat) {
			j.send(seat, c.Parts[seat])
		}
		j.receive(seat, c.Got[seat])
	}
	if sends(j.seat) {
		copy(c.Got[j.seat], c.Parts[j.seat])
	}
	if c.Kind == round.Scatter {
		c.Got = c.Got[c.Root:][:1]
	}
}

// columns returns scratch for one piece from each seat.
func (j *Job) columns(bytes int) [][]byte {
	block := j.pipes.Scratch(bytes * len(j.seats))
	columns := make([][]byte, len(j.seats))
	for i := range columns {
		columns[i] = block[i*bytes:][:bytes]
	}
	return columns
}

// reduceScatter sends each part straight to its owner, a window at a time.
func (j *Job) reduceScatter() {
	c, size := j.Call, j.Call.Elem.Size()
	parts, longest := partsOf(c.Src, j.records, size), 0
	for _, part := range parts {
		longest = max(longest, len(part))
	}
	window := max(segmentBytes/len(j.seats)/size, 1) * size
	cut := func(part []byte, at int) []byte { return part[min(at, len(part)):min(at+window, len(part))] }
	for at := 0; at < longest; at += window {
		dst := cut(c.Dst, at)
		columns := j.columns(len(dst))
		columns[j.seat] = cut(parts[j.seat], at)
		for seat := range j.others {
			j.send(seat, cut(parts[seat], at))
			j.receive(seat, columns[seat])
		}
		if !j.flush() {
			return
		}
		kernels.Reduce(c.Elem, c.Op, [][]byte{dst}, columns, 0, len(dst)/size)
	}
}

// scan gives each seat one piece of every buffer to scan, and returns the results.
func (j *Job) scan() {
	c, n, size := j.Call, len(j.seats), j.Call.Elem.Size()
	for at := 0; at < len(c.Src); at += segmentBytes {
		elements := min(len(c.Src)-at, segmentBytes) / size
		piece := func(b []byte, seat int) []byte {
			each := (elements + n - 1) / n
			return b[at+min(each*seat, elements)*size : at+min(each*(seat+1), elements)*size]
		}
		columns := j.columns(len(piece(c.Src, j.seat)))
		copy(columns[j.seat], piece(c.Src, j.seat))
		for seat := range j.others {
			j.send(seat, piece(c.Src, seat))
			j.receive(seat, columns[seat])
		}
		if !j.flush() {
			return
		}
		kernels.Scan(c.Elem, c.Op, columns, columns, 0, len(columns[0])/size)
		copy(piece(c.Dst, j.seat), columns[j.seat])
		for seat := range j.others {
			j.send(seat, columns[seat])
			j.receive(seat, piece(c.Dst, seat))
		}
		j.flush()
	}
}
