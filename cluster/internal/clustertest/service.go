package clustertest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/troupe-engine/troupe/cluster"
	"github.com/troupe-engine/troupe/collectives"
)

// Rolling is an edit for Configs.
func Rolling(c *cluster.Config) { c.Rolling = true }

// Ask makes one request of a rolling job, as its process 0, and checks the answers. It
// needs that many shards and waits briefly for the rest, or needs them all if shards is 0.
func Ask(ctx context.Context, n *cluster.Node, shards int) error {
	return n.Hold(func(g *cluster.Generation) error { return AskIn(ctx, g, shards) })
}

// AskIn is Ask in a generation that is held already.
func AskIn(ctx context.Context, g *cluster.Generation, shards int) (err error) {
	members, r := g.Members(), g.Rank()
	if shards == 0 {
		shards = len(members) - 1
	}
	question := append([]byte{byte(shards)}, rand.Text()...)
	scope, err := collectives.Open(ctx, r, question)
	if err != nil {
		return err
	}
	defer func() { scope.Leave(err) }()
	var answered []int
	answers, err := collectives.Gather(ctx, scope.Rank(), answerOf(members[r.ID()], question), r.ID(), collectives.Quorum(1+shards, cutoff, &answered))
	for _, rank := range answered {
		if want := answerOf(members[rank], question); err == nil && !slices.Equal(answers[rank], want) {
			err = fmt.Errorf("%v answered %q, not %q", members[rank], answers[rank], want)
		}
	}
	return err
}

const cutoff = 2 * time.Millisecond

func answerOf(m cluster.Member, question []byte) []byte { return append([]byte(m.ID), question...) }

// Answer serves the requests of process 0, and returns the error of Follow.
func Answer(ctx context.Context, n *cluster.Node) error {
	return n.Follow(ctx, func(ctx context.Context, g *cluster.Generation) error {
		members := g.Members()
		front := slices.IndexFunc(members, func(m cluster.Member) bool { return m.Process == 0 })
		var answering sync.WaitGroup
		defer answering.Wait()
		for front >= 0 {
			scope, err := collectives.Accept(ctx, g.Rank(), front)
			if err != nil {
				return err
			}
			answering.Go(func() {
				question := scope.Payload()
				_, err := collectives.Gather(scope.Context(), scope.Rank(), answerOf(members[g.Rank().ID()], question), front, collectives.Quorum(1+int(question[0]), cutoff, nil))
				scope.Leave(err)
			})
		}
		return nil
	})
}

// Load keeps two requests in flight, until stop or the end of the test. A request that fails
// fails the test. served returns once several more have been answered.
func Load(t testing.TB, n *cluster.Node, shards int) (served, stop func()) {
	ctx, timeOut := context.WithTimeout(context.Background(), Patience) // the test's would end before stop
	stopping, cancel := context.WithCancel(ctx)
	answers := make(chan struct{})
	var asking sync.WaitGroup
	for range 2 {
		asking.Go(func() {
			for stopping.Err() == nil {
				if err := Ask(ctx, n, shards); err != nil {
					t.Errorf("a request failed: %v", err)
					cancel()
				}
				select {
				case answers <- struct{}{}:
				default:
				}
			}
		})
	}
	stop = func() { cancel(); asking.Wait(); timeOut() }
	t.Cleanup(stop)
	return func() {
		t.Helper()
		for range 8 {
			select {
			case <-answers:
			case <-stopping.Done():
				t.Fatal("the requests have stopped")
			}
		}
	}, stop
}

// NextEvent waits for the node's first event of a kind, in that generation or a later one.
func NextEvent(ctx context.Context, n *cluster.Node, kind cluster.EventKind, generation int) (cluster.Event, error) {
	var last cluster.Event
	for last = range n.Events(ctx) {
		if last.Kind == kind && last.Generation >= generation {
			return last, nil
		}
	}
	return last, errors.Join(fmt.Errorf("no event %q came, and the last was: %v", kind, last), ctx.Err())
}
