package cluster_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/cluster"
	"github.com/troupe-engine/troupe/cluster/internal/clustertest"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/ops"
)

func TestElasticGoesOnWithoutTheLostAndWithNewcomers(t *testing.T) {
	ctx := clustertest.Context(t)
	configs := clustertest.Configs(t, 3, func(c *cluster.Config) { c.Local = 1 + c.Rank/2 })
	nodes := clustertest.Join(t, configs)
	nodes[1].Close()
	shrunk := make(chan struct{})
	sizes := make([][]int, len(nodes))
	clustertest.All(t, len(nodes), func(i int) (err error) {
		n := nodes[i]
		if i == 1 {
			<-shrunk
			if n, err = cluster.Join(ctx, clustertest.Engine(t), configs[i]); err != nil {
				return err
			}
		}
		defer n.Close()
		return n.Elastic(ctx, func(ctx context.Context, r *collectives.Rank) error {
			size := r.Size()
			if sizes[i] = append(sizes[i], size); i == 0 && size == 3 {
				close(shrunk)
			}
			err := n.Run(ctx, clustertest.CheckSum)
			for size == 3 && err == nil {
				err = n.CheckNewcomers(ctx)
			}
			return err
		})
	})
	if got := fmt.Sprint(sizes); got != "[[4 3 4] [4] [4 3 4]]" {
		t.Errorf("the processes worked in generations of the sizes %s", got)
	}
}

func TestElasticKeepsAFinishedProcessForTheOthers(t *testing.T) {
	ctx := clustertest.Context(t)
	nodes := clustertest.Join(t, clustertest.Configs(t, 2, nil))
	var calls [2]int
	clustertest.All(t, 2, func(i int) error {
		defer nodes[i].Close()
		return nodes[i].Elastic(ctx, func(context.Context, *collectives.Rank) error {
			if calls[i]++; i == 1 && calls[i] == 1 {
				return collectives.ErrPeerLost
			}
			return nil
		})
	})
	if calls != [2]int{2, 2} {
		t.Errorf("the work was called %v times", calls)
	}
}

func TestCheckingForNewcomersCostsNoMoreConnectionsThanAnAllReduce(t *testing.T) {
	ctx := clustertest.Context(t)
	nodes := clustertest.Join(t, clustertest.Configs(t, 4, func(c *cluster.Config) { c.Transport = cluster.TransportTCP }))
	clustertest.All(t, len(nodes), func(i int) error {
		return nodes[i].Elastic(ctx, func(ctx context.Context, r *collectives.Rank) (err error) {
			for step := 0; step < 200 && err == nil; step++ {
				err = nodes[i].CheckNewcomers(ctx)
			}
			if got := nodes[i].Connections(); got != 2 {
				t.Errorf("process %d has %d connections", i, got)
			}
			return errors.Join(err, collectives.Barrier(ctx, r)) // since the end of the work is told to all
		})
	})
}

func TestElasticEndsOnWhatRegroupingCannotMend(t *testing.T) {
	ctx := clustertest.Context(t)
	nodes := clustertest.Join(t, clustertest.Configs(t, 2, nil))
	failing := func(err error) func(context.Context, *collectives.Rank) error {
		return func(context.Context, *collectives.Rank) error { return err }
	}
	own := errors.New("its own mistake")
	wantError(t, nodes[0].Elastic(ctx, failing(own)), own)
	wantError(t, nodes[0].Elastic(ctx, nil), troupe.ErrInvalidArgument)
	for _, err := range clustertest.Each(2, func(i int) error { return nodes[i].Elastic(ctx, failing(collectives.ErrPeerLost)) }) {
		wantError(t, err, collectives.ErrPeerLost, "10 generations")
	}
	nodes[0].Close()
	wantError(t, nodes[1].Elastic(ctx, clustertest.CheckSum), collectives.ErrPeerLost, "regroup")
}

func TestElasticGoesOnWhileTheWorkAdvances(t *testing.T) {
	n := clustertest.Join(t, clustertest.Configs(t, 1, nil))[0]
	const generations = 12
	err := n.Elastic(clustertest.Context(t), func(ctx context.Context, _ *collectives.Rank) error {
		if err := n.CheckNewcomers(ctx); err != nil || n.Membership().Generation == generations {
			return err
		}
		return collectives.ErrPeerLost
	})
	if got := n.Membership().Generation; err != nil || got != generations {
		t.Errorf("it ended in generation %d with the error %v", got, err)
	}
}

func TestElasticWaitsForAProcessThatIsSlowToFinishOrRegroup(t *testing.T) {
	const limit = 20 * time.Millisecond
	nodes := clustertest.Join(t, clustertest.Configs(t, 2, nil), troupe.WithRoundTimeout(limit))
	var calls [2]int
	clustertest.All(t, 2, func(i int) error {
		nodes[i].SetWaitLimit(limit)
		return nodes[i].Elastic(t.Context(), func(ctx context.Context, r *collectives.Rank) error {
			for k := 0; i == 0 && k < 3; k++ { // each takes as long as the limits allow
				if err := collectives.Send(ctx, r, []int{k}, 0); !errors.Is(err, context.DeadlineExceeded) {
					return fmt.Errorf("a send that nobody receives gave %v", err)
				}
			}
			if calls[i]++; calls[i] == 1 {
				return collectives.ErrPeerLost
			}
			return nil
		})
	})
}

func TestElasticReportsAtOnceWhatRunDoes(t *testing.T) {
	own := errors.New("its disk is full")
	sum := clustertest.CheckSum
	receiveAny := func(ctx context.Context, r *collectives.Rank) error {
		_, _, err := collectives.ReceiveAny[int](ctx, r)
		return err
	}
	accept := func(ctx context.Context, r *collectives.Rank) error {
		_, err := collectives.Accept(ctx, r, 1)
		return err
	}
	for name, c := range map[string]struct {
		first, second func(context.Context, *collectives.Rank) error
		says          string
	}{
		"an early end":           {sum, func(context.Context, *collectives.Rank) error { return nil }, "rank 1: it has ended its part"},
		"an error, in a round":   {sum, func(context.Context, *collectives.Rank) error { return own }, own.Error()},
		"an error, in a receive": {receiveAny, func(context.Context, *collectives.Rank) error { return own }, "process 1"},
		"an end, in an Accept":   {accept, func(context.Context, *collectives.Rank) error { return nil }, "it has ended its part"},
		"an error, after an end": {func(context.Context, *collectives.Rank) error { return nil }, func(context.Context, *collectives.Rank) error { return own }, own.Error()},
		"a panic":                {sum, func(context.Context, *collectives.Rank) error { panic(own) }, "panicked"},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, nodes := clustertest.Context(t), clustertest.Join(t, clustertest.Configs(t, 2, nil))
			failures := clustertest.Each(2, func(i int) (err error) {
				defer func() {
					if crash := recover(); crash != nil {
						err = crash.(error)
					}
				}()
				nodes[i].SetExitGrace(time.Millisecond)
				return nodes[i].Elastic(ctx, func(ctx context.Context, r *collectives.Rank) error {
					if r != nodes[i].Rank() {
						return errors.New("the rank is not the node's")
					}
					return []func(context.Context, *collectives.Rank) error{c.first, c.second}[i](ctx, r)
				})
			})
			if ctx.Err() != nil || failures[1] == nil || !strings.Contains(fmt.Sprint(failures[0]), c.says) {
				t.Errorf("got %q, want errors that say %q", failures, c.says)
			}
		})
	}
}

func TestElasticGoesOnWithoutAProcessThatFailsAndCloses(t *testing.T) {
	ctx, own := clustertest.Context(t), errors.New("its disk is full")
	nodes := clustertest.Join(t, clustertest.Configs(t, 3, nil))
	var sizes [3]int
	failures := clustertest.Each(3, func(i int) error {
		defer nodes[i].Close()
		nodes[i].SetExitGrace(clustertest.Patience)
		return nodes[i].Elastic(ctx, func(ctx context.Context, r *collectives.Rank) error {
			if sizes[i] = r.Size(); i == 1 {
				return own
			}
			return clustertest.CheckSum(ctx, r)
		})
	})
	if !slices.Equal(failures, []error{nil, own, nil}) || sizes != [3]int{2, 3, 2} {
		t.Errorf("got %q, after generations of the sizes %v", failures, sizes)
	}
}

func TestElasticReportsAnEndInRunsAndStreamsToo(t *testing.T) {
	for name, work := range map[string]func(context.Context, *cluster.Node) error{
		"a Run": func(ctx context.Context, n *cluster.Node) error {
			return n.Run(ctx, func(ctx context.Context, r *collectives.Rank) error {
				return collectives.Barrier(ctx, r, collectives.Key("work"))
			})
		},
		"a stream": func(ctx context.Context, n *cluster.Node) error {
			s := n.Stream(ctx)
			ops.AllReduce(s, ops.Scalar(s, float32(1)), collectives.Sum)
			return s.Sync(ctx)
		},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, nodes := clustertest.Context(t), clustertest.Join(t, clustertest.Configs(t, 2, nil))
			failures := clustertest.Each(2, func(i int) error {
				nodes[i].SetExitGrace(time.Millisecond)
				return nodes[i].Elastic(ctx, func(ctx context.Context, _ *collectives.Rank) error {
					if err := work(ctx, nodes[i]); err != nil || i == 1 {
						return cmp.Or(err, errors.New("its disk is full"))
					}
					return work(ctx, nodes[i])
				})
			})
			wantError(t, failures[0], collectives.ErrPeerLost, "process 1", "its disk is full")
		})
	}
}

func TestElasticLetsAProcessSaveAfterAnotherHasStopped(t *testing.T) {
	ctx, stop := clustertest.Context(t), errors.New("preempted")
	nodes := clustertest.Join(t, clustertest.Configs(t, 2, nil))
	for _, err := range clustertest.Each(2, func(i int) error {
		return nodes[i].Elastic(ctx, func(ctx context.Context, r *collectives.Rank) error {
			if i == 1 {
				return stop
			}
			wantError(t, collectives.Barrier(ctx, r), collectives.ErrPeerLost) // by which it has heard
			return cmp.Or(ctx.Err(), stop)
		})
	}) {
		wantError(t, err, stop)
	}
}

func TestElasticSharesItsRankWithOtherGoroutinesAndLaterCalls(t *testing.T) {
	ctx := clustertest.Context(t)
	nodes := clustertest.Join(t, clustertest.Configs(t, 2, nil), troupe.WithScopeLimit(1))
	metrics := func(ctx context.Context, r *collectives.Rank) error {
		return collectives.Barrier(ctx, r, collectives.Key("metrics"))
	}
	heard := make(chan struct{})
	late := inBackground(t, func(context.Context) error { <-heard; return metrics(ctx, nodes[1].Rank()) })
	for again := range 2 {
		clustertest.All(t, 2, func(i int) error {
			before := nodes[i].Rank()
			err := nodes[i].Elastic(ctx, func(working context.Context, r *collectives.Rank) error {
				if r != before || i == 1 || again == 1 {
					return collectives.Barrier(working, before)
				}
				must(t, collectives.Barrier(working, r))
				_, err := collectives.Accept(working, r, 1)
				wantError(t, err, troupe.ErrFailedPrecondition, "ended its part")
				waiting := collectives.Start(ctx, r, metrics)
				close(heard)
				return waiting.Wait(ctx)
			})
			return errors.Join(err, collectives.Barrier(ctx, before))
		})
	}
	must(t, late())
}
