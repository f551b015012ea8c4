// Package netround decides rounds whose ranks are in several processes. It keeps
// the contract of package round, by messages between the ranks.
//
// A Machine is a pure state machine for the ranks of one process: calls,
// messages and time go in, and decisions come out through a World. Messages
// between two ranks must arrive in order.
//
// Every round opens with the same exchange of descriptions, in about log n
// steps, so ranks that disagree still meet and none succeeds before it has heard
// from all. Small payloads ride in that exchange. Large ones move after it, by
// the stages of a Job. A rank that gives up on a round tells every other
// directly, so no failure waits for a late rank to pass it on.
package netround
