// Package calls is the workload of the scenarios for users' actors: senders that make every
// kind of call to a mesh, with faults, and members that check what they get.
package calls

import (
	"errors"
	"fmt"
	"hash/crc32"
	"runtime"
	"sync"

	"github.com/troupe-engine/troupe/actors"
	"github.com/troupe-engine/troupe/collectives"
)

// A fault is what a note makes a member do.
type fault int

const (
	none fault = iota
	fails
	panics
	exits
	blocks // until its context ends
)

// A Note is a message to a member.
type Note struct {
	Sender uint64
	Number int // grows with each of the sender's notes
	// Sure says that nothing cancels the note, so it cannot be skipped. Before is the
	// number of the sender's last such note to that member.
	Sure   bool
	Before int
	Sum    bool // all-reduce with the others
	Fault  fault
	Victim int // the member that has the fault
	Load   load
}

// A load makes a note and its receipt large.
type load string

func (l load) String() string {
	return fmt.Sprintf("%d bytes with the checksum %x", len(l), crc32.ChecksumIEEE([]byte(l)))
}

// A Receipt is the reply to a note.
type Receipt struct {
	Sender              uint64
	Number, Member, Sum int
	Complaint           string // the first thing that a member of this process found wrong
	Load                load
}

// books are what a process's members have seen. They outlast restarts, as a checkpoint would.
type books struct {
	mu        sync.Mutex
	busy      map[int]bool
	latest    map[line]int
	sure      map[line]int
	complaint string
}

type line struct {
	sender uint64
	member int
}

// A Member checks that notes come one at a time, in order, and with none missing.
type Member struct {
	books   *books
	crashed bool
}

// Register lets a system spawn members.
func Register(s *actors.System) error {
	b := &books{busy: map[int]bool{}, latest: map[line]int{}, sure: map[line]int{}}
	return actors.Register(s, func(*actors.Context, struct{}) (*Member, error) { return &Member{books: b}, nil })
}

// Take handles a note.
func (m *Member) Take(c *actors.Context, n Note) (Receipt, error) {
	r := Receipt{n.Sender, n.Number, c.Member(), 0, m.enter(c.Member(), n), n.Load}
	defer m.leave(c.Member())
	if n.Victim == c.Member() {
		switch m.crashed = n.Fault == panics || n.Fault == exits; n.Fault {
		case fails:
			return r, errors.New(n.mark())
		case panics:
			panic(n.mark())
		case exits:
			runtime.Goexit()
		case blocks:
			<-c.Done()
			return r, c.Err()
		}
	}
	if !n.Sum {
		return r, nil
	}
	sum := []int{n.share(c.Member())}
	err := collectives.AllReduce(c, c.Rank(), sum, sum, collectives.Sum)
	r.Sum = sum[0]
	return r, err
}

func (n Note) mark() string { return fmt.Sprintf("the fault of note %d from %x.", n.Number, n.Sender) }

// share differs for every call and member, so rounds that crossed would show.
func (n Note) share(member int) int { return (int(n.Sender%1000)*1000 + n.Number) * (member + 1) }

func (m *Member) enter(member int, n Note) (complaint string) {
	b, l := m.books, line{n.Sender, member}
	b.mu.Lock()
	defer b.mu.Unlock()
	before, known := b.sure[l] // a process that replaces another joins the line in its middle
	switch {
	case b.complaint != "":
	case b.busy[member]:
		b.complaint = fmt.Sprintf("member %d ran two handlers at once", member)
	case m.crashed:
		b.complaint = fmt.Sprintf("member %d kept its state after a crash", member)
	case n.Number <= b.latest[l]:
		b.complaint = fmt.Sprintf("member %d got note %d from %x after note %d", member, n.Number, n.Sender, b.latest[l])
	case n.Sure && known && before != n.Before:
		b.complaint = fmt.Sprintf("member %d never got note %d from %x", member, n.Before, n.Sender)
	}
	if b.busy[member], b.latest[l] = true, n.Number; n.Sure {
		b.sure[l] = n.Number
	}
	return b.complaint
}

func (m *Member) leave(member int) {
	m.books.mu.Lock()
	defer m.books.mu.Unlock()
	m.books.busy[member] = false
}
