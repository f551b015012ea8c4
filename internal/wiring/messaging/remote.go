package messaging

// A Remote is the address of another process.
type Remote interface {
	// Actor returns the address of one of its actors.
	Actor(name string) Recipient
	// Close frees the address. A later message reaches post, or fails with errs.Closed.
	Close()
}

// A Recipient is an actor in this process or another. Every Ref is one.
type Recipient interface {
	// Send delivers m, and never waits for the actor.
	Send(m Message)
}
