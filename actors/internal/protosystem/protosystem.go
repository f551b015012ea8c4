// Package protosystem starts a Proto.Actor system that is fit to embed: small, silent
// unless given a logger, and with no goroutine of its own.
package protosystem

import (
	"log/slog"
	"slices"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/asynkron/protoactor-go/eventstream"
)

// New returns a system that hands to deadLetter what is sent to an actor that has stopped.
// logger may be nil.
func New(logger *slog.Logger, deadLetter func(*actor.DeadLetterEvent)) *actor.ActorSystem {
	proto := actor.NewActorSystem(actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger {
		return debugOnly(logger)
	}))

	// The registry comes with 32,768 maps, 2.9 MB in all, and indexes them in
	// a way that panics on 32-bit machines. One shard of it is plenty.
	shards := proto.ProcessRegistry.LocalPIDs
	shards.LocalPIDs = slices.Clone(shards.LocalPIDs[:1])
	proto.ProcessRegistry.Add(proto.DeadLetter, "deadletter")

	// The built-in subscriber logs a dead letter's payload, starts a goroutine
	// that nobody waits for, and tells the sender nothing. Ours replaces it.
	proto.EventStream = eventstream.NewEventStream()
	proto.EventStream.Subscribe(func(event any) {
		if letter, ok := event.(*actor.DeadLetterEvent); ok {
			deadLetter(letter)
		}
	})
	return proto
}
