// Package service is the workload of the scenarios for rolling jobs: fronts that ask all
// the members of the newest generation for a sum, and members that answer.
package service

import (
	"context"
	"encoding/binary"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/troupe-engine/troupe/cluster"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/rounds/round"
	"github.com/troupe-engine/troupe/stress/internal/model"
	"github.com/troupe-engine/troupe/stress/internal/trial"
)

// contribute makes a rank's call in a request, whose payload is its seed. The cut-off is
// out of reach, so the root waits for every member that is not known to be gone.
func contribute(scope *collectives.Scope) (contributors []int, err error) {
	d, r := trial.NewDice(binary.LittleEndian.Uint64(scope.Payload())), scope.Rank()
	m := model.Draw(d, round.Reduce, r.Size(), model.Length(d))
	m.Root = scope.Opener()
	b := m.Buffers(r.ID())
	got, err := m.Call(scope.Context(), r, b, collectives.Quorum(1, time.Hour, &contributors))
	if got.Contributors = contributors; err == nil {
		err = m.Check(r.ID(), b, got)
	}
	return contributors, err
}

// Answer serves the processes whose numbers are below fronts, and returns the error of Follow.
func Answer(ctx context.Context, node *cluster.Node, fronts int) error {
	return node.Follow(ctx, func(ctx context.Context, g *cluster.Generation) error {
		var running sync.WaitGroup
		defer running.Wait()
		for _, front := range g.Members() {
			if front.Process >= fronts || front.Rank == g.Rank().ID() {
				continue
			}
			running.Go(func() {
				for {
					scope, err := collectives.Accept(ctx, g.Rank(), front.Rank)
					if err != nil { // the front will tell if it misses an answer
						return
					}
					running.Go(func() {
						_, err := contribute(scope)
						scope.Leave(err)
					})
				}
			})
		}
		return nil
	})
}

// A Load keeps requests in flight. None may fail, or lack a member that is not excused.
type Load struct {
	trial   *trial.Trial
	stop    chan struct{}
	running sync.WaitGroup
	excused sync.Map // by Member.ID
	answers chan []cluster.Member
}

// StartLoad has two clients ask through each front.
func StartLoad(t *trial.Trial, fronts ...*cluster.Node) *Load {
	l := &Load{trial: t, stop: make(chan struct{}), answers: make(chan []cluster.Member)}
	for _, front := range slices.Repeat(fronts, 2) {
		d := t.Fork()
		l.running.Go(func() {
			for t.OK(front.Hold(func(g *cluster.Generation) error { return l.ask(d, g) }), "a request") {
				select {
				case <-l.stop:
					return
				case <-time.After(time.Duration(d.IntN(500)) * time.Microsecond): // or a hang would take long to show
				}
			}
		})
	}
	return l
}

func (l *Load) ask(d *trial.Dice, g *cluster.Generation) error {
	d.Dawdle() // so that newer generations begin while this one is held
	scope, err := collectives.Open(l.trial.Context(), g.Rank(), binary.LittleEndian.AppendUint64(nil, d.Uint64()))
	if err != nil {
		return err
	}
	defer scope.Leave(nil)
	contributors, err := contribute(scope)
	var answered []cluster.Member
	for _, m := range g.Members() {
		if slices.Contains(contributors, m.Rank) {
			answered = append(answered, m)
		} else if _, excused := l.excused.Load(m.ID); !excused && err == nil {
			err = fmt.Errorf("in generation %d, %v did not answer", g.Number(), m)
		}
	}
	if len(answered) == len(g.Members()) {
		select {
		case l.answers <- answered:
		default:
		}
	}
	return err
}

// HoldOld holds a front's newest generation until finish, which first makes a request in it. So
// the generation must outlast all that begin and retire meanwhile.
func (l *Load) HoldOld(front *cluster.Node) (finish func()) {
	t, d := l.trial, l.trial.Fork()
	held, finishing := make(chan struct{}), make(chan struct{})
	begin := sync.OnceFunc(func() { close(held) })
	wait := t.Go(func() {
		defer begin()
		t.OK(front.Hold(func(g *cluster.Generation) error {
			begin()
			<-finishing
			return l.ask(d, g)
		}), "a request in an old generation")
	})
	<-held
	return sync.OnceFunc(func() {
		close(finishing)
		wait()
	})
}

// Excuse lets requests go without a member from now on.
func (l *Load) Excuse(m cluster.Member) { l.excused.Store(m.ID, true) }

// AwaitAnswer waits until a generation whose processes have just these numbers, in any order,
// has all answered a request. It returns the members. If the trial fails first, it ends the scenario.
func (l *Load) AwaitAnswer(processes ...int) []cluster.Member {
	want := slices.Sorted(slices.Values(processes))
	for {
		select {
		case members := <-l.answers:
			var got []int
			for _, m := range members {
				got = append(got, m.Process)
			}
			if slices.Sort(got); slices.Equal(got, want) {
				l.trial.Advance()
				return members
			}
		case <-l.trial.Context().Done():
			runtime.Goexit()
		}
	}
}

// MemberOf returns the oldest of members with a process's number.
func MemberOf(members []cluster.Member, process int) cluster.Member {
	return members[slices.IndexFunc(members, func(m cluster.Member) bool { return m.Process == process })]
}

// Stop waits for the requests in flight.
func (l *Load) Stop() {
	close(l.stop)
	l.running.Wait()
}
