// Package mailbox runs the engine's devices and groups as Proto.Actor actors.
//
// It owns the actor system's lifetime and the mailbox that every actor uses.
// A sender that finds a mailbox idle runs a short message itself, which costs
// tens of nanoseconds and no allocation. Backlog, long work and all of a
// user's code go to the actor's worker, a goroutine that starts on first need,
// polls briefly between messages and then sleeps.
//
// A mailbox holds at most 65,536 messages, and fails any more with a
// resource-exhausted error instead of blocking the sender. Streams push back
// on their callers well before that. Each stream has a lane of its own in the
// mailbox, and lanes take turns.
//
// A panic or runtime.Goexit fails the message that caused it. The actor keeps
// its state and goes on to the next one.
//
// Programs have no call to make on it: the engine starts and stops it. So it is
// outside the promise of compatibility, and may move.
package mailbox
