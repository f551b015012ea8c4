package moves

import (
	"github.com/troupe-engine/troupe/internal/rounds/board"
	"github.com/troupe-engine/troupe/internal/rounds/round"
)

// SegmentBytes is how much of a buffer should go through an algorithm at a time.
// It bounds scratch memory, keeps data in the cache between stages, and lets the
// levels of a tree work at once.
const SegmentBytes = 1 << 20

// MaxSegmentBytes is the longest that [Job.Segment] makes a segment.
const MaxSegmentBytes = 32 << 20

// A Job is one rank's share of moving a round's data between processes. Its Stages
// function says what goes where, and the Pipes that it is run with move the bytes.
//
// Send and Receive only add to the current stage, and Flush carries it out. In one
// stage, list the sends to one peer next to each other, and likewise the receives.
// After a failure nothing more moves, so Stages need look at the result of Flush
// only before it uses what it received.
type Job struct {
	Call    *round.Call
	Stages  func(*Job)
	Rank    int    // of this call, in the whole group
	Serial  uint64 // of this call
	Seat    int    // of this call
	Ranks   []int  // by seat, in the whole group
	Records []Record
	// PerHost cuts the seats into runs of equal length that each lie on one host, where
	// bytes cost least. It is as large as it can be, and at least 1.
	PerHost int
	// Boards is set for a Collective's Shared function. It has the same seats.
	Boards *board.Meeting

	pipes Pipes
	stage Stage
	err   error
}

// Run moves the data, and leaves the results in the call.
func (j *Job) Run(pipes Pipes) error {
	j.pipes = pipes
	j.Stages(j)
	if j.Flush() && j.Boards != nil {
		for j.err == nil && !j.Boards.Finish() {
			j.err = pipes.Await(0) // for the reason why a seat has given up
		}
	}
	return j.err
}

// Seats returns how many calls make up the round.
func (j *Job) Seats() int { return len(j.Ranks) }

// Segment returns the length of segment for an algorithm whose stages wait for each
// other's answers. It is SegmentBytes, or more if some seat has a link with a long delay,
// which each stage pays once. All seats get the same, and results must not depend on it.
func (j *Job) Segment() int {
	segments := 1
	for i := range j.Records {
		segments = max(segments, j.Records[i].Segments)
	}
	return segments * SegmentBytes
}

// Others visits the other seats, starting after this one, so that the ranks do
// not all turn to the same peer first.
func (j *Job) Others(yield func(seat int) bool) {
	for i := 1; i < j.Seats() && yield((j.Seat+i)%j.Seats()); i++ {
	}
}

// Peer returns the call in a seat.
func (j *Job) Peer(seat int) Peer { return Peer{j.Ranks[seat], j.Records[seat].Serial} }

// Send gives data to seat, which must Receive as many bytes. Leave data alone
// until the next Flush has returned.
func (j *Job) Send(seat int, data []byte) {
	if len(data) > 0 {
		j.stage.Sends = append(j.stage.Sends, Send{j.Peer(seat), data})
	}
}

// Receive fills into with what seat sends next, by the next Flush.
func (j *Job) Receive(seat int, into []byte) {
	if len(into) > 0 {
		j.stage.Receives = append(j.stage.Receives, Receive{From: j.Peer(seat), Into: into})
	}
}

// ReceiveCombined sets into to the [Combine] of mine and what seat sends next, with
// the lower seat's first.
func (j *Job) ReceiveCombined(seat int, into, mine []byte) {
	if len(into) > 0 {
		j.stage.Receives = append(j.stage.Receives, Receive{j.Peer(seat), into, j.Call, mine, seat < j.Seat})
	}
}

// Flush carries out the current stage, and reports whether all has gone well so far.
func (j *Job) Flush() bool {
	if j.err == nil && len(j.stage.Sends)+len(j.stage.Receives) > 0 {
		j.err = j.pipes.Do(&j.stage)
	}
	j.stage.Sends, j.stage.Receives = j.stage.Sends[:0], j.stage.Receives[:0]
	return j.err == nil
}

// Fail fails the round with err, unless it has failed already.
func (j *Job) Fail(err error) {
	if j.err == nil {
		j.err = err
	}
}

// Scratch returns aligned memory, with any contents, that lasts until the next
// Scratch or Columns.
func (j *Job) Scratch(bytes int) []byte { return j.pipes.Scratch(bytes) }
