package mailbox

import (
	"github.com/troupe-engine/troupe/internal/wiring/messaging"
	"github.com/troupe-engine/troupe/internal/wiring/seal"
)

// Internal is how other packages of this module start actors. Programs cannot call
// it, and it is outside the promise of compatibility.
func Internal(seal.Key) inner { return inner{} }

type inner struct{}

// Start starts an actor system.
func (inner) Start(cfg messaging.Config) messaging.System { return start(cfg) }

// Connect gives another process an address in system. What is sent to an actor
// there reaches post, on the sender's goroutine.
func (inner) Connect(system messaging.System, post func(actor string, m messaging.Message)) messaging.Remote {
	return connect(system, post)
}
