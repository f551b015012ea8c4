// Package actortest has an actor for tests, and one suite that holds calls to the same
// contract in one process and across several.
package actortest

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/actors"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

// None is an empty request or reply.
type None = struct{}

// A Probe is an actor that does what a test tells it.
type Probe struct {
	board *Board
	log   []int
}

// A Board lets a test see into the probes of its process, whichever system they are in.
type Board struct {
	// Entered gets the name of a probe that has begun to block.
	Entered chan string
	// Ended gets the error of such a probe's context, or the cause that a watch was given.
	Ended chan error
	// Release ends one Block.
	Release chan None
}

// NewBoard returns a board with room for many events.
func NewBoard() *Board {
	return &Board{make(chan string, 1024), make(chan error, 1024), make(chan None, 1024)}
}

// New is a probe's constructor. It fails if its argument is the member's number.
func (b *Board) New(c *actors.Context, failing string) (*Probe, error) {
	if failing == fmt.Sprint(c.Member()) {
		return nil, errors.New("a bad start")
	}
	return &Probe{board: b}, nil
}

// Append notes n, and returns it.
func (p *Probe) Append(_ *actors.Context, n int) (int, error) {
	p.log = append(p.log, n)
	return n, nil
}

// Log returns what has been appended in this life.
func (p *Probe) Log(*actors.Context, None) ([]int, error) { return append([]int(nil), p.log...), nil }

// Info is what a probe knows of itself.
type Info struct {
	Name, Device     string
	Member, Restarts int
	Deadline         time.Time
}

// Info describes the probe and the call.
func (p *Probe) Info(c *actors.Context, _ None) (Info, error) {
	s := c.Stream()
	x := ops.Scalar(s, 1.0)
	device := ops.Add(s, x, x).Device()
	deadline, _ := c.Deadline()
	return Info{actors.Self[Probe](c).Name(), device[strings.LastIndex(device, "CPU"):], c.Member(), c.Restarts(), deadline}, nil
}

// Block waits for the board's Release, or for the end of its context.
func (p *Probe) Block(c *actors.Context, _ None) (None, error) {
	p.board.Entered <- actors.Self[Probe](c).Name()
	select {
	case <-p.board.Release:
		return None{}, nil
	case <-c.Done():
		p.board.Ended <- errors.Join(c.Err(), context.Cause(c))
		return None{}, c.Err()
	}
}

// Hold is a Block that ignores its context.
func (p *Probe) Hold(c *actors.Context, _ None) (None, error) {
	p.board.Entered <- actors.Self[Probe](c).Name()
	return <-p.board.Release, nil
}

// Fail fails in the way that is named.
func (p *Probe) Fail(_ *actors.Context, how string) (None, error) {
	switch how {
	case "panic":
		panic("a bug")
	case "goexit":
		runtime.Goexit()
	}
	return None{}, fmt.Errorf("no such key: %w", troupe.ErrNotFound)
}

// Echo returns its tensor.
func (p *Probe) Echo(_ *actors.Context, t *tensor.Tensor) (*tensor.Tensor, error) { return t, nil }

// A Route is probes that call each other in turn.
type Route struct {
	Via   []actors.Ref[Probe]
	Pause bool // Block first
}

// Relay calls the first of the route with the rest, and counts the hops.
func (p *Probe) Relay(c *actors.Context, r Route) (int, error) {
	if r.Pause {
		if _, err := p.Block(c, None{}); err != nil {
			return 0, err
		}
	}
	if len(r.Via) == 0 {
		return 0, nil
	}
	hops, err := actors.Call(c, r.Via[0], (*Probe).Relay, Route{Via: r.Via[1:]})
	return hops + 1, err
}

// Outlast has its target call back, and waits until the target has stopped.
func (p *Probe) Outlast(c *actors.Context, target actors.Ref[Probe]) (None, error) {
	if err := actors.Tell(c, target, (*Probe).CallAndStop, actors.Self[Probe](c)); err != nil {
		return None{}, err
	}
	return None{}, target.Wait(c)
}

// CallAndStop gives the board the error of a call that only a reply or a cycle can end.
func (p *Probe) CallAndStop(c *actors.Context, to actors.Ref[Probe]) (None, error) {
	p.board.Ended <- ErrOf(actors.Call(context.Background(), to, (*Probe).Log, None{}))
	return None{}, actors.Self[Probe](c).Stop(c)
}

// Flood tells its target five times to call back.
func (p *Probe) Flood(c *actors.Context, to actors.Ref[Probe]) (None, error) {
	for range 5 {
		if err := actors.Tell(c, to, (*Probe).Relay, Route{Via: []actors.Ref[Probe]{actors.Self[Probe](c)}}); err != nil {
			return None{}, err
		}
	}
	return None{}, nil
}

// Watch has the cause of the target's stop sent to the board.
func (p *Probe) Watch(c *actors.Context, target actors.Ref[Probe]) (None, error) {
	return None{}, target.Watch(c, func(_ *actors.Context, cause error) { p.board.Ended <- cause })
}

// A Sum asks for an all-reduce of Base plus the number of each member.
type Sum struct {
	Base, Len int
	Atomic    bool
	Faults    map[int]string // by member: "skip", "block", or as in Fail
}

// Sum returns the last element of the result.
func (p *Probe) Sum(c *actors.Context, q Sum) (int, error) {
	switch fault := q.Faults[c.Member()]; fault {
	case "":
	case "skip":
		return 0, nil
	case "block":
		if _, err := p.Block(c, None{}); err != nil {
			return 0, err
		}
	default:
		_, err := p.Fail(c, fault)
		return 0, err
	}
	buf := make([]int, max(q.Len, 1))
	for i := range buf {
		buf[i] = q.Base + c.Member()
	}
	var opts []collectives.Option
	if q.Atomic {
		opts = append(opts, collectives.Atomic())
	}
	err := collectives.AllReduce(c, c.Rank(), buf, buf, collectives.Sum, opts...)
	return buf[len(buf)-1], err
}

// Vote returns the member's number, unless it has a fault as in Sum.
func (p *Probe) Vote(c *actors.Context, faults map[int]string) (_ int, err error) {
	switch fault := faults[c.Member()]; fault {
	case "":
	case "block":
		_, err = p.Block(c, None{})
	default:
		_, err = p.Fail(c, fault)
	}
	return c.Member(), err
}

// SumOver calls a mesh that it is sent.
func (p *Probe) SumOver(c *actors.Context, m actors.Mesh[Probe]) ([]int, error) {
	return actors.CallAll(c, m, (*Probe).Sum, Sum{})
}

// Poll blocks, and then waits for the reply of any one member of a mesh.
func (p *Probe) Poll(c *actors.Context, m actors.Mesh[Probe]) (None, error) {
	if _, err := p.Block(c, None{}); err != nil {
		return None{}, err
	}
	return None{}, ErrOf(actors.CallQuorum(c, m, 1, (*Probe).Vote, nil))
}

// Context ends with the test, or after a minute.
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}

// Must stops the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Expect checks that err matches kind, and has each of the texts in it.
func Expect(t testing.TB, err, kind error, texts ...string) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Fatalf("got %v, want %v", err, kind)
	}
	for _, text := range texts {
		if !strings.Contains(err.Error(), text) {
			t.Fatalf("the error lacks %q: %v", text, err)
		}
	}
}

// Equal compares how two values print.
func Equal(t testing.TB, got any, want string) {
	t.Helper()
	if fmt.Sprint(got) != want {
		t.Fatalf("got %v, want %s", got, want)
	}
}

// Next waits for an event.
func Next[T any](t testing.TB, events <-chan T) T {
	t.Helper()
	select {
	case event := <-events:
		return event
	case <-time.After(time.Minute):
		t.Fatal("nothing happened")
		panic("unreachable")
	}
}

// Do calls a handler, and stops the test on an error.
func Do[A, Request, Reply any](t testing.TB, to actors.Ref[A], handler func(*A, *actors.Context, Request) (Reply, error), request Request) Reply {
	t.Helper()
	reply, err := actors.Call(Context(t), to, handler, request)
	Must(t, err)
	return reply
}

// ErrOf drops a call's reply.
func ErrOf[T any](_ T, err error) error { return err }

func together(t testing.TB, n int, f func(i int) error) {
	t.Helper()
	failures := make([]error, n)
	var running sync.WaitGroup
	for i := range n {
		running.Go(func() { failures[i] = f(i) })
	}
	running.Wait()
	Must(t, errors.Join(failures...))
}
