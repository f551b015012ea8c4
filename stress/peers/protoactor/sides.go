package main

import (
	"context"
	"log/slog"

	"github.com/asynkron/protoactor-go/actor"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/actors"
)

// An Adder replies with one more than it is sent. So does Proto.Actor's, in add.
type Adder struct{}

func (*Adder) Add(_ *actors.Context, n int64) (int64, error) { return n + 1, nil }

func newTroupe() (*troupe.Engine, *actors.System) {
	eng := must(troupe.New())
	sys := must(actors.New(eng))
	check(actors.Register(sys, func(*actors.Context, struct{}) (*Adder, error) { return new(Adder), nil }))
	return eng, sys
}

func waited(ctx context.Context, to actors.Ref[Adder]) side {
	return func(n int) {
		for i := range n {
			checkReply(must(actors.Call(ctx, to, (*Adder).Add, int64(i))), i)
		}
	}
}

// timedOut gives each call a timer of its own, as RequestFuture does.
func timedOut(ctx context.Context, to actors.Ref[Adder]) side {
	return func(n int) {
		for i := range n {
			ctx, cancel := context.WithTimeout(ctx, callLimit)
			checkReply(must(actors.Call(ctx, to, (*Adder).Add, int64(i))), i)
			cancel()
		}
	}
}

func started(ctx context.Context, to actors.Ref[Adder]) side {
	return func(n int) {
		futures := make([]*actors.Future[int64], n)
		for i := range futures {
			futures[i] = actors.Start(ctx, to, (*Adder).Add, int64(i))
		}
		for i, f := range futures {
			checkReply(must(f.Wait(ctx)), i)
		}
	}
}

func newProto() *actor.ActorSystem {
	return actor.NewActorSystem(actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger { return slog.New(slog.DiscardHandler) }))
}

func add(c actor.Context) {
	if n, ok := c.Message().(*wrapperspb.Int64Value); ok {
		c.Respond(wrapperspb.Int64(n.Value + 1))
	}
}

func requestFuture(system *actor.ActorSystem, to *actor.PID) side {
	return func(n int) {
		for i := range n {
			reply := must(system.Root.RequestFuture(to, wrapperspb.Int64(int64(i)), callLimit).Result())
			checkReply(reply.(*wrapperspb.Int64Value).Value, i)
		}
	}
}
