// Package moves is what the data movement of a collective is written with.
//
// The machines in packages round and netround decide whether a round takes place,
// and know no algorithm. Once it does, they follow its [Collective]. There are
// four ways for data to move, and a Collective has a function for each:
//
//   - Where all ranks' data is in reach, as in one process, a [Pass] reads every
//     input and writes every result.
//   - Between processes, a small payload travels inline, in the messages by which
//     the ranks compare their calls. It is then unpacked from a [Payload].
//   - A large one moves afterwards. Each rank runs a [Job], a list of stages of
//     sends and receives.
//   - Within one host, a Job may use shared memory in place of its stages. Each rank
//     shows a piece of its data on a board, and reads the others' after [Job.Meet].
//
// Two helpers keep data close to where it is. A [Block] reduces the ranks of a process
// before their jobs begin, and a [Line] lets stages run between hosts and then within them.
//
// All ways must give the same bits. The collectives themselves are in package
// collectives, one in each file, and docs/extending.md says how to add one.
package moves

import (
	"github.com/troupe-engine/troupe/internal/rounds/board"
	"github.com/troupe-engine/troupe/internal/rounds/round"
)

// A Collective says how one kind of round moves its data. The zero Collective
// moves none, as a barrier does. Any other has Stages, and either Pass or Collect.
type Collective struct {
	// Pass writes the results for elements lo to hi-1 of the round's Len, into the
	// callers' buffers. Goroutines run it at once on different ranges.
	Pass func(p *Pass, lo, hi int)
	// Collect takes the place of Pass where the round allocates the results. It
	// returns a new list of the parts that seat gets, which are then copied, and
	// their tags. A nil part stays nil only in a round with a quorum.
	Collect func(p *Pass, seat int) (parts [][]byte, tags []int)
	// CollectsAll says that every seat collects every Src. It serves only to
	// estimate the work.
	CollectsAll bool

	// Inline says how a small payload travels between processes.
	Inline Inline
	// Unpack turns that payload into c's results. It is nil for NotInline.
	Unpack func(c *round.Call, p Payload)
	// Stages sends and receives one rank's data, if it was not inline, and leaves
	// the results in j.Call.
	Stages func(j *Job)
	// Shared, if set, takes the place of Stages when every seat has a board in shared
	// memory. It moves the data in steps, with Job.Meet.
	Shared func(j *Job)
	// ReducesWhole says that every Dst that is not empty gets the reduction of all Srcs.
	// The ranks of a process then reduce among themselves first: see [Block].
	ReducesWhole bool
	// Fits, if set, reports whether another process's record suits the call. It
	// lets Unpack and Stages rely on the lengths in the records.
	Fits func(c *round.Call, r Record) bool
}

// MovesData reports whether the round does more than meet.
func (c *Collective) MovesData() bool { return c.Stages != nil }

// Inline says how the ranks' Src buffers become one [Payload] on their way.
type Inline uint8

// The ways to travel inline.
const (
	NotInline     Inline = iota // Stages moves the data, however small
	InlineReduced               // they are reduced; see FinishReduction
	InlineJoined                // they are joined end to end, by seat
	InlineFromOne               // only one seat has a Src
)

// A Payload is the data that travelled inline, as one rank holds it at the end.
type Payload struct {
	Data    []byte   // lent until Unpack returns
	Records []Record // by seat
	Seat    int      // of this rank
}

// A Record is what every rank learns of one seat's call, before any data is used.
type Record struct {
	Serial        uint64       // names the call within its process
	Bytes         int          // the length of its Src
	Part, At, Tag int          // as in round.Call
	Segments      int          // the length of segment that its links need, in units of SegmentBytes, or 0
	Board         board.Number // in its process's shared memory, or 0
}

// MaxBytes bounds a length that another process gives, so that sums of lengths
// cannot overflow.
const MaxBytes = min(1<<46, 1<<(32<<(^uint(0)>>63)-1)-1)
