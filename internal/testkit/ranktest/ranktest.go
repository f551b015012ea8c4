// Package ranktest is the contract of package collectives, written as tests.
// They use nothing but ranks, so every transport runs the same ones.
package ranktest

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/rounds/round"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

// ArrivalCheck is how long a Transport across processes must let a rank that gives up wait
// to hear who has come. A busy machine can outlast the usual limit, which changes the error.
const ArrivalCheck = patience

// A Transport makes ranks for the suite.
type Transport struct {
	// OneProcess adds the checks that hold only when one actor decides every
	// round, and runs most tests on a synctest clock.
	OneProcess bool
	// Heartbeats says that idle ranks do some work every few seconds.
	Heartbeats bool
	// Variant says that it differs from another only in how data moves. A quick run then
	// has just the results, transfers and failures.
	Variant bool
	// SkipTwoGiB leaves out the slowest test. It has two ranks, so it is the same in any layout.
	SkipTwoGiB bool
	// New returns size fresh ranks. The suite closes the World.
	New func(t *testing.T, size int, opts Options) *World
}

// Options are the settings of the engines behind a World. The suite sets the first two.
type Options struct {
	RoundTimeout time.Duration
	ScopeLimit   int
	// Limits, if set, are to replace the usual ones. Only worlds across processes get them.
	Limits round.Limits
	// UsualHeartbeats is for a test that measures them. For the rest they may be rare.
	UsualHeartbeats bool
}

// Engine returns o as options for troupe.New.
func (o Options) Engine() []troupe.Option {
	return []troupe.Option{troupe.WithCPUs(1), troupe.WithRoundTimeout(o.RoundTimeout), troupe.WithScopeLimit(o.ScopeLimit)}
}

// A World is all the ranks of one group.
type World struct {
	Ranks []*collectives.Rank
	// Run calls f on every rank in one new scope, as Group.Run does.
	Run func(ctx context.Context, f func(ctx context.Context, r *collectives.Rank) error) error
	// Close ends every rank. It may be called twice, and while calls wait.
	Close func() error
}

// A topic is a set of tests, each named after its function.
type topic struct {
	name       string
	everywhere []func(*fixture)
	oneProcess []func(*fixture)
	realClock  bool // it measures, or has subtests, so synctest is no place for it
}

// Run runs the whole suite as subtests of t. No other test may run meanwhile,
// since some of them measure the process.
func Run(t *testing.T, transport Transport) {
	cores := make(chan struct{}, runtime.GOMAXPROCS(0)) // -parallel may be larger, for tests that wait
	var shared *spares
	if testenv.Quick() && !transport.OneProcess {
		shared = &spares{owner: &fixture{T: t, Transport: transport}, idle: map[int][]*World{}}
	}
	topics := []topic{results, transfers, failures}
	if !transport.Variant || !testenv.Quick() {
		topics = append(topics, properties, meeting, anySenders, arguments, scopes, subgroups, runs, reducers, quorums, laggards, closing, resources)
	}
	for _, topic := range topics {
		tests := topic.everywhere
		if transport.OneProcess {
			tests = slices.Concat(tests, topic.oneProcess)
		}
		t.Run(topic.name, func(t *testing.T) {
			var spares *spares
			if !topic.realClock {
				spares = shared
				t.Parallel() // after the topics that measure, or take much memory
				cores <- struct{}{}
				defer func() { <-cores }()
			}
			for _, test := range tests {
				t.Run(nameOf(test), func(t *testing.T) {
					run := func(t *testing.T) { test(&fixture{T: t, Transport: transport, ctx: t.Context(), spares: spares}) }
					if transport.OneProcess && !topic.realClock {
						synctest.Test(t, run)
					} else {
						run(t)
					}
				})
			}
		})
	}
}

func nameOf(test func(*fixture)) string {
	name := runtime.FuncForPC(reflect.ValueOf(test).Pointer()).Name()
	return name[strings.LastIndex(name, ".")+1:]
}

// A RankFunc is what a Run calls on each rank.
type RankFunc = func(ctx context.Context, r *collectives.Rank) error

// FirstCause picks, from what each process's Run returned, the error that the
// others only echo.
func FirstCause(failures []error) error {
	for _, err := range failures {
		if _, echo := errors.AsType[*collectives.RoundError](err); err != nil && !echo && !errors.Is(err, context.Canceled) {
			return err
		}
	}
	return cmp.Or(failures...)
}
