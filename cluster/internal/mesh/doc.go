// Package mesh runs one generation's rounds between processes, over connections
// that it makes as they are needed. It knows nothing of addresses, secrets or
// membership: it is given authenticated connections, and told who is lost.
//
// A connection carries the messages of package netround, and chunks of bulk
// data. Chunks are addressed to a call that has already begun, under a window
// that the receiver renews, so a reader never has to wait and one round never
// holds up another. No write has a timeout: what a socket does not take at once
// is copied, and a goroutine writes the copy.
//
// Two processes of one host trade their socket for a pair of rings in shared memory,
// which carry the same frames. dial.go makes that choice, and host.go holds the memory.
// It also has the boards on which large rounds move their data without any frame. A job
// that sleeps until a peer's next step there is woken by an empty credit (meeting.go).
//
// Pings measure each link's delay (delay.go), and windows widen to suit it (window.go).
// They also find a link that has gone silent (silence.go). Messages that nobody is likely
// to wait for go with the next frame (hold.go).
// Receipts tell Close how long to wait for data that is on its way (delivery.go).
package mesh
