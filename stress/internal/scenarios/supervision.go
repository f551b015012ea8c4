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

// A forest records the lives of the actors in a trial's trees.
type forest struct {
	*trial.Trial
	mu      sync.Mutex
	living  map[string]bool
	stopped chan string // by the watches
}

func newForest(t *trial.Trial) *forest {
	return &forest{Trial: t, living: map[string]bool{}, stopped: make(chan string, 64)}
}

// A Branch is an actor with two children, down to some depth.
type Branch struct {
	forest *forest
	name   string
	busy   atomic.Bool
}

func (f *forest) register(s *actors.System) error {
	return actors.Register(s, func(c *actors.Context, depth int) (*Branch, error) {
		if depth > 0 { // the second child takes its parent with it
			_, err := actors.SpawnChild[Branch](c, "a", depth-1, actors.Restarts(1<<30, 0, 0))
			if err == nil {
				_, err = actors.SpawnChild[Branch](c, "b", depth-1, actors.Restarts(1, 0, 100*time.Microsecond), actors.Escalate())
			}
			if err != nil {
				return nil, err
			}
		}
		b := &Branch{forest: f, name: actors.Self[Branch](c).Name()}
		f.mu.Lock()
		defer f.mu.Unlock()
		if f.living[b.name] {
			f.Failf("%s began a life before its last had ended", b.name)
		}
		f.living[b.name] = true
		return b, nil
	})
}

// livingUnder returns an actor whose name begins with prefix, or "".
func (f *forest) livingUnder(prefix string) string {
	f.mu.Lock()
	defer f.mu.Unlock()
	for name := range f.living {
		if strings.HasPrefix(name, prefix) {
			return name
		}
	}
	return ""
}

// Close ends a life.
func (b *Branch) Close() error {
	f := b.forest
	if child := f.livingUnder(b.name + "/"); child != "" || b.busy.Load() {
		f.Failf("%s was closed before its child %q, or in a handler", b.name, child)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.living[b.name] {
		f.Failf("%s was closed twice", b.name)
	}
	delete(f.living, b.name)
	return nil
}

// An Errand passes from one actor to the next, and the last does as it says.
type Errand struct {
	Via          []actors.Ref[Branch]
	Crash, Block bool
}

// Pass returns the names of the actors that the errand has been to.
func (b *Branch) Pass(c *actors.Context, e Errand) (string, error) {
	if b.busy.Swap(true) {
		b.forest.Failf("%s ran two handlers at once", b.name)
	}
	defer b.busy.Store(false)
	switch {
	case len(e.Via) > 0:
		rest, err := actors.Call(c, e.Via[0], (*Branch).Pass, Errand{e.Via[1:], e.Crash, e.Block})
		return b.name + " " + rest, err
	case e.Crash:
		panic("an injected crash")
	case e.Block:
		<-c.Done()
		return "", context.Cause(c)
	}
	return b.name + " ", nil
}

// Watch reports when another actor has stopped.
func (b *Branch) Watch(c *actors.Context, name string) (struct{}, error) {
	other := must(actors.Find[Branch](c, c.System(), name))
	return struct{}{}, other.Watch(c, func(_ *actors.Context, cause error) {
		b.forest.Caused(cause, "a watch", actors.ErrStopped)
		b.forest.stopped <- name
	})
}

func localSupervision(t *trial.Trial) {
	f, system := newForest(t), must(actors.New(newStageOf(t, 1).engine))
	t.OK(f.register(system), "Register")
	f.disturb([]*actors.System{system})
}

// disturb sends errands through two trees, and stops them meanwhile.
func (f *forest) disturb(systems []*actors.System) {
	ctx, trees := f.Context(), []string{"oak", "elm"}
	watcher := must(actors.Spawn[Branch](ctx, trial.Pick(f.Dice, systems...), "watcher", 0))
	for _, tree := range trees {
		f.spawnOnce(systems, tree)
		must(actors.Call(ctx, watcher, (*Branch).Watch, tree))
	}
	f.Each(6, func(i int, d *trial.Dice) {
		system := trial.Pick(d, systems...)
		for range 10 {
			f.sendErrand(d, system, trees)
		}
		if i >= len(trees) {
			return
		}
		f.Injected(1)
		root := must(actors.Find[Branch](ctx, system, trees[i]))
		defer f.Go(func() { f.Caused(root.Wait(ctx), "Wait", actors.ErrStopped) })()
		if f.OK(root.Stop(ctx), "Stop"); f.livingUnder(trees[i]) != "" {
			f.Failf("the Stop of %s has returned, and %s lives", trees[i], f.livingUnder(trees[i]))
		}
	})
	for len(trees) > 0 && ctx.Err() == nil {
		select {
		case name := <-f.stopped:
			if !slices.Contains(trees, name) {
				f.Failf("the stop of %s was reported twice", name)
			}
			trees = slices.DeleteFunc(trees, func(tree string) bool { return tree == name })
		case <-ctx.Done():
		}
	}
}

// spawnOnce has several callers race for a name.
func (f *forest) spawnOnce(systems []*actors.System, name string) {
	var won atomic.Int32
	f.Each(3, func(i int, d *trial.Dice) {
		d.Dawdle()
		limit := actors.MailboxLimit(trial.Pick(d, 1, 1024))
		_, err := actors.Spawn[Branch](f.Context(), systems[i%len(systems)], name, 2, actors.Restarts(1<<30, 0, 0), limit)
		if f.Caused(err, "a Spawn that races for a name", nil, troupe.ErrAlreadyExists) && err == nil {
			won.Add(1)
		}
	})
	if won.Load() != 1 {
		f.Failf("%d Spawns got the name %q", won.Load(), name)
	}
}

// sendErrand may send it round a cycle, or to actors that restart or stop meanwhile.
func (f *forest) sendErrand(d *trial.Dice, system *actors.System, trees []string) {
	ctx, want := f.Context(), ""
	var path []actors.Ref[Branch]
	for range d.Between(1, 3) {
		name := trial.Pick(d, trees...) + trial.Pick(d, "", "", "/a", "/b", "/a/a", "/a/b", "/b/b")
		ref, err := actors.Find[Branch](ctx, system, name)
		if errors.Is(err, troupe.ErrNotFound) || !f.OK(err, "Find") {
			return
		}
		path, want = append(path, ref), want+name+" "
	}
	e, causes := Errand{Via: path[1:], Crash: d.OneIn(5), Block: d.OneIn(8)}, []error{actors.ErrStopped}
	if len(path) > 1 {
		causes = append(causes, actors.ErrDeadlock)
	}
	switch {
	case e.Crash:
		f.Injected(1)
		causes = append(causes, troupe.ErrInternal)
	case e.Block:
		f.Injected(1)
		limited, cancel := context.WithTimeout(ctx, time.Duration(d.Between(1, 2000))*time.Microsecond)
		defer cancel()
		ctx, causes = limited, append(causes, context.DeadlineExceeded)
	default:
		causes = append(causes, nil)
	}
	got, err := actors.Call(ctx, path[0], (*Branch).Pass, e)
	if f.Caused(err, fmt.Sprint("an errand to ", want), causes...) && err == nil && got != want {
		f.Failf("an errand to %q came back from %q", want, got)
	}
}
