// Package keeper connects a node to whoever keeps its job's membership, and
// holds the keeper that runs in process 0.
package keeper

import (
	"context"
	"time"

	"github.com/troupe-engine/troupe/cluster/internal/secure"
	"github.com/troupe-engine/troupe/internal/membership"
	"github.com/troupe-engine/troupe/internal/wiring/messaging"
)

// A Keeper is a place where membership is kept.
type Keeper interface {
	// Addr returns a host:port of it, or an error if it was made wrongly.
	Addr() (string, error)
	// Open starts a connection, for which it may wait until ctx ends.
	Open(ctx context.Context, n Node) (Conn, error)
}

// Sealed is a Keeper as users hold it, so that its methods are not public API.
type Sealed interface{ unseal() Keeper }

type sealed struct{ k Keeper }

func (s sealed) unseal() Keeper { return s.k }

// Seal hides k's methods.
func Seal(k Keeper) Sealed { return sealed{k} }

// Unseal undoes Seal.
func Unseal(s Sealed) Keeper { return s.unseal() }

// Node is what a Keeper may use of the node that opens a connection.
type Node struct {
	Self        membership.Process  // what the node says in its Hello
	System      messaging.System    // in which to start actors
	Credentials *secure.Credentials // with which to dial and to sign
	// Listener serves once Open has returned and the Hello has been sent.
	Listener *secure.Listener
	// Notify passes on a notice. It does not wait.
	Notify func(membership.Notice)
	// Broken reports that the Conn has ended. It does not wait.
	Broken func(why error)
}

// A Conn carries one member's requests and notices, in order.
type Conn interface {
	// Terms returns what the member must know of this keeper.
	Terms() membership.Terms
	// Send passes a request to the keeper, and does not wait.
	Send(membership.Request)
	// Close gives what was sent until ctx ends to arrive, and waits for its goroutines.
	Close(ctx context.Context)
}

// Sleep reports whether d passed before ctx ended.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// Every calls tick at each interval, until ctx ends.
func Every(ctx context.Context, interval time.Duration, tick func()) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			tick()
		case <-ctx.Done():
			return
		}
	}
}

// A Callback is a message that has its actor run a function. A full mailbox lets it
// in, so whoever sends callbacks must bound their number.
type Callback func()

// Route implements messaging.Message.
func (Callback) Route() messaging.Route { return messaging.Route{Exempt: true} }

// Fail implements messaging.Message. An actor that has stopped has nothing left to do.
func (Callback) Fail(error) {}
