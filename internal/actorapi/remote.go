package actorapi

// Connect gives another process an address in system. What is sent to an actor
// there reaches post, on the sender's goroutine. Importing package actors sets it.
var Connect func(system System, post func(actor string, m Message)) Remote

// A Remote is the address of another process.
type Remote interface {
	// Actor returns the address of one of its actors.
	Actor(name string) Recipient
	// Close frees the address. A later message reaches post, or fails with errs.Closed.
	Close()
}

// A Recipient is an actor in this process or another. Every Ref is one.
type Recipient interface{ Send(m Message) }
