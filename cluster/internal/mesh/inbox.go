package mesh

import (
	"sync"
	"sync/atomic"

	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/ring"
	"github.com/troupe-engine/troupe/internal/rounds/smallmap"
	"github.com/troupe-engine/troupe/internal/spin"
)

// inboxes has an entry for each call that is open. Chunks for any other are
// those of a round that has failed.
type inboxes struct {
	mu       sync.Mutex
	bySerial smallmap.Map[uint64, *inbox] // nil until needed, which for a small round is never
}

func (all *inboxes) expect(serial uint64) {
	all.mu.Lock()
	all.bySerial.Add(serial, nil)
	all.mu.Unlock()
}

func (all *inboxes) forget(serial uint64) {
	all.mu.Lock()
	all.bySerial.Delete(serial)
	all.mu.Unlock()
}

// find returns nil for a call that has finished.
func (all *inboxes) find(serial uint64) *inbox {
	all.mu.Lock()
	defer all.mu.Unlock()
	box, open := all.bySerial.Lookup(serial)
	if open && box == nil {
		box = &inbox{streams: map[int]*stream{}}
		box.signal.Init()
		all.bySerial.Delete(serial)
		all.bySerial.Add(serial, box)
	}
	return box
}

func (all *inboxes) wakeAll() {
	all.mu.Lock()
	defer all.mu.Unlock()
	for box := range all.bySerial.Values {
		if box != nil {
			box.wake()
		}
	}
}

// An inbox is where a call's bulk data and credit arrive.
type inbox struct {
	signal spin.Signal
	halted atomic.Bool

	mu      sync.Mutex // also held while reading into the call's buffers
	closed  bool       // they are no longer to be touched
	streams map[int]*stream
}

// A stream is the traffic between a call and one other rank.
type stream struct {
	chunks ring.Queue[[]byte]
	posted bool   // until a chunk is taken, the next bytes may go straight to direct
	direct []byte // what is left of the destination
	landed int    // bytes that did, and that the call has not counted

	window     window // for what the rank sends
	unreturned int    // bytes sent to the rank, less the credit that it has given
}

func (b *inbox) wake() { b.signal.Post(1) }

func (b *inbox) halt() {
	b.halted.Store(true)
	b.wake()
}

// close ends the use of the call's buffers, and gives back what its windows took of s.
func (b *inbox) close(s *spare) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, stream := range b.streams {
		s.giveBack(stream.window.extra)
	}
	b.closed, b.streams = true, nil
}

// stream needs the lock.
func (b *inbox) stream(rank int) *stream {
	s := b.streams[rank]
	if s == nil {
		s = new(stream)
		b.streams[rank] = s
	}
	return s
}

func (b *inbox) credit(rank, bytes int) {
	if b == nil {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.closed {
		b.stream(rank).unreturned -= bytes
		b.wake()
	}
}

// A landing is where one chunk goes.
type landing struct {
	box    *inbox // nil if nobody wants it
	stream *stream
	into   []byte
	direct bool
}

func (b *inbox) land(rank, length int) (landing, error) {
	if b == nil {
		return landing{into: newChunk(length)}, nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed || length == 0 {
		return landing{into: newChunk(length)}, nil
	}
	s := b.stream(rank)
	if err := s.window.admit(length); err != nil {
		return landing{}, err
	}
	if into := s.claim(length); into != nil {
		return landing{box: b, stream: s, into: into, direct: true}, nil
	}
	if length < chunkBytes && s.chunks.Len() >= minWindow/chunkBytes {
		// From the pool, a long queue of short chunks would take many times the window.
		return landing{box: b, stream: s, into: elem.Alloc(length)}, nil
	}
	return landing{box: b, stream: s, into: newChunk(length)}, nil
}

// claim returns the next chunk's place in the destination, if it can go straight there.
func (s *stream) claim(length int) (into []byte) {
	if s.chunks.Len() == 0 && len(s.direct) >= length {
		into, s.direct = s.direct[:length], s.direct[length:]
	}
	return into
}

// fill reads some of the chunk, from offset at on. read must not wait.
func (l *landing) fill(at int, read func([]byte) (int, error)) (int, error) {
	if box := l.box; box != nil {
		box.mu.Lock()
		defer box.mu.Unlock()
		switch {
		case l.direct && box.closed:
			*l = landing{into: newChunk(len(l.into))}
		case !l.direct && !box.closed:
			l.redirect(at)
		}
	}
	return read(l.into[at:])
}

// redirect moves a chunk that began to arrive before the call said where it goes.
func (l *landing) redirect(arrived int) {
	if into := l.stream.claim(len(l.into)); into != nil {
		copy(into, l.into[:arrived])
		recycleChunk(l.into)
		l.into, l.direct = into, true
	}
}

func (l *landing) complete() {
	if l.box == nil {
		recycleChunk(l.into)
		return
	}
	l.box.mu.Lock()
	if l.direct {
		l.stream.landed += len(l.into)
	} else {
		l.stream.chunks.Push(l.into)
	}
	l.box.mu.Unlock()
	l.box.wake()
}

// Chunks of a good part of the full size come from a pool.
const minPooledChunk = chunkBytes / 16

var chunkPool = sync.Pool{New: func() any { return (*[chunkBytes]byte)(elem.Alloc(chunkBytes)) }}

func newChunk(length int) []byte {
	if length < minPooledChunk {
		return elem.Alloc(length)
	}
	return chunkPool.Get().(*[chunkBytes]byte)[:length]
}

func recycleChunk(chunk []byte) {
	if cap(chunk) == chunkBytes {
		chunkPool.Put((*[chunkBytes]byte)(chunk[:chunkBytes]))
	}
}
