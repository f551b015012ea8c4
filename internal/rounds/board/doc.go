// Package board is the protocol by which the ranks of one host exchange a large
// round's data through shared memory. It makes no system call and never waits, so
// the simulation plays it on ordinary slices.
//
// Each process has memory that it alone writes and that its peers can read, cut into
// boards. A board is two slots of data and a cell of counters. A call takes a board
// from its process's [Pool] when it arrives, and names it in its record. If every call
// of the round has one, they move their data in the steps of a [Meeting]. If any has
// none, all use the ordinary sends and receives. So ranks that chose differently
// still meet, and no call ever waits for a board.
//
// In each step a rank fills one of its slots, posts the step's number, waits until all
// have posted it, and reads their slots. It fills the other slot in the next step. That
// is safe, since nobody can begin the step after that until this rank has posted again.
//
// Two rules keep a rank that stalls or dies, at any instruction, from doing harm:
//
//   - Nobody writes a peer's memory. So a rank that wakes late changes nothing.
//   - Check after reading. A board's cell names the call that owns it, and the name
//     changes before the board is used again. After its last read, a rank makes sure
//     that every name still stands.
//
// A board whose round succeeded is not used again until its readers have finished, so
// the check fails only in a round that has failed elsewhere.
package board
