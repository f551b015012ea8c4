package scenarios

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/actors"
	"github.com/troupe-engine/troupe/stress/internal/trial"
)

// lives records which actors of a trial's trees are alive.
type lives struct {
	*trial.Trial
	mu      sync.Mutex
	living  map[string]bool
	stopped chan string // by the watches
}

func newLives(t *trial.Trial) *lives {
	return &lives{Trial: t, living: map[string]bool{}, stopped: make(chan string, 64)}
}

// A Parent is an actor with two children, down to some depth.
type Parent struct {
	lives *lives
	name  string
	busy  atomic.Bool
}

func (l *lives) register(s *actors.System) error {
	return actors.Register(s, func(c *actors.Context, depth int) (*Parent, error) {
		if depth > 0 { // the second child takes its parent with it
			_, err := actors.SpawnChild[Parent](c, "a", depth-1, actors.Restarts(1<<30, 0, 0))
			if err == nil {
				_, err = actors.SpawnChild[Parent](c, "b", depth-1, actors.Restarts(1, 0, 100*time.Microsecond), actors.Escalate())
			}
			if err != nil {
				return nil, err
			}
		}
		p := &Parent{lives: l, name: actors.Self[Parent](c).Name()}
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.living[p.name] {
			l.Failf("%s began a life before its last had ended", p.name)
		}
		l.living[p.name] = true
		return p, nil
	})
}

// livingUnder returns an actor whose name begins with prefix, or "".
func (l *lives) livingUnder(prefix string) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	for name := range l.living {
		if strings.HasPrefix(name, prefix) {
			return name
		}
	}
	return ""
}

// Close ends a life.
func (p *Parent) Close() error {
	l := p.lives
	if child := l.livingUnder(p.name + "/"); child != "" || p.busy.Load() {
		l.Failf("%s was closed before its child %q, or in a handler", p.name, child)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.living[p.name] {
		l.Failf("%s was closed twice", p.name)
	}
	delete(l.living, p.name)
	return nil
}

// A Chain of calls goes from one actor to the next, and the last does as it says.
type Chain struct {
	Via          []actors.Ref[Parent]
	Crash, Block bool
}

// Pass returns the names of the actors that the chain has been to.
func (p *Parent) Pass(c *actors.Context, e Chain) (string, error) {
	if p.busy.Swap(true) {
		p.lives.Failf("%s ran two handlers at once", p.name)
	}
	defer p.busy.Store(false)
	switch {
	case len(e.Via) > 0:
		rest, err := actors.Call(c, e.Via[0], (*Parent).Pass, Chain{e.Via[1:], e.Crash, e.Block})
		return p.name + " " + rest, err
	case e.Crash:
		panic("an injected crash")
	case e.Block:
		<-c.Done()
		return "", context.Cause(c)
	}
	return p.name + " ", nil
}

// Watch reports when another actor has stopped.
func (p *Parent) Watch(c *actors.Context, name string) (struct{}, error) {
	other := must(actors.Find[Parent](c, c.System(), name))
	return struct{}{}, other.Watch(c, func(_ *actors.Context, cause error) {
		p.lives.Caused(cause, "a watch", actors.ErrStopped)
		p.lives.stopped <- name
	})
}

func localSupervision(t *trial.Trial) {
	l, system := newLives(t), must(actors.New(newStageOf(t, 1).engine))
	t.OK(l.register(system), "Register")
	l.disturb([]*actors.System{system})
}

// disturb sends chains of calls through two trees, and stops them meanwhile.
func (l *lives) disturb(systems []*actors.System) {
	ctx, trees := l.Context(), []string{"one", "two"}
	watcher := must(actors.Spawn[Parent](ctx, trial.Pick(l.Dice, systems...), "watcher", 0))
	for _, tree := range trees {
		l.spawnOnce(systems, tree)
		must(actors.Call(ctx, watcher, (*Parent).Watch, tree))
	}
	l.Each(6, func(i int, d *trial.Dice) {
		system := trial.Pick(d, systems...)
		for range 10 {
			l.sendChain(d, system, trees)
		}
		if i >= len(trees) {
			return
		}
		l.Injected(1)
		root := must(actors.Find[Parent](ctx, system, trees[i]))
		defer l.Go(func() { l.Caused(root.Wait(ctx), "Wait", actors.ErrStopped) })()
		if l.OK(root.Stop(ctx), "Stop"); l.livingUnder(trees[i]) != "" {
			l.Failf("the Stop of %s has returned, and %s lives", trees[i], l.livingUnder(trees[i]))
		}
	})
	for len(trees) > 0 && ctx.Err() == nil {
		select {
		case name := <-l.stopped:
			if !slices.Contains(trees, name) {
				l.Failf("the stop of %s was reported twice", name)
			}
			trees = slices.DeleteFunc(trees, func(tree string) bool { return tree == name })
		case <-ctx.Done():
		}
	}
}

// spawnOnce has several callers race for a name.
func (l *lives) spawnOnce(systems []*actors.System, name string) {
	var won atomic.Int32
	l.Each(3, func(i int, d *trial.Dice) {
		d.Dawdle()
		limit := actors.MailboxLimit(trial.Pick(d, 1, 1024))
		_, err := actors.Spawn[Parent](l.Context(), systems[i%len(systems)], name, 2, actors.Restarts(1<<30, 0, 0), limit)
		if l.Caused(err, "a Spawn that races for a name", nil, troupe.ErrAlreadyExists) && err == nil {
			won.Add(1)
		}
	})
	if won.Load() != 1 {
		l.Failf("%d Spawns got the name %q", won.Load(), name)
	}
}

// sendChain may send it round a cycle, or to actors that restart or stop meanwhile.
func (l *lives) sendChain(d *trial.Dice, system *actors.System, trees []string) {
	ctx, want := l.Context(), ""
	var path []actors.Ref[Parent]
	for range d.Between(1, 3) {
		name := trial.Pick(d, trees...) + trial.Pick(d, "", "", "/a", "/b", "/a/a", "/a/b", "/b/b")
		ref, err := actors.Find[Parent](ctx, system, name)
		if errors.Is(err, troupe.ErrNotFound) || !l.OK(err, "Find") {
			return
		}
		path, want = append(path, ref), want+name+" "
	}
	e, causes := Chain{Via: path[1:], Crash: d.OneIn(5), Block: d.OneIn(8)}, []error{actors.ErrStopped}
	if len(path) > 1 {
		causes = append(causes, actors.ErrDeadlock)
	}
	switch {
	case e.Crash:
		l.Injected(1)
		causes = append(causes, troupe.ErrInternal)
	case e.Block:
		l.Injected(1)
		limited, cancel := context.WithTimeout(ctx, time.Duration(d.Between(1, 2000))*time.Microsecond)
		defer cancel()
		ctx, causes = limited, append(causes, context.DeadlineExceeded)
	default:
		causes = append(causes, nil)
	}
	got, err := actors.Call(ctx, path[0], (*Parent).Pass, e)
	if l.Caused(err, fmt.Sprint("a chain of calls to ", want), causes...) && err == nil && got != want {
		l.Failf("a chain of calls to %q came back from %q", want, got)
	}
}
