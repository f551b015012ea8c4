package actortest

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/actors"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
	"github.com/troupe-engine/troupe/tensor"
)

// A Stage is where the suite runs.
type Stage struct {
	*Board
	// Systems can all call each other's actors. The first spawns the meshes.
	Systems []*actors.System
	// Where has three places.
	Where actors.Placement
}

type fixture struct {
	Stage
	*testing.T
	ctx  context.Context
	mesh actors.Mesh[Probe]
	one  actors.Ref[Probe] // the last member
}

// Run holds a stage to the contract.
func Run(t *testing.T, s Stage) {
	for name, test := range map[string]func(*fixture){
		"order": order, "errors": handlerErrors, "crashes": crashes, "restart limit": restartLimit, "cancel": cancel,
		"deadline": deadline, "full mailbox": fullMailbox, "stop": stop, "tensors": tensors, "cycles": cycles,
		"full cycle": fullCycle, "names": names, "watch": watch, "rounds": rounds, "concurrent rounds": concurrentRounds,
		"failed rounds": failedRounds, "order with rounds": orderWithRounds, "quorum": quorum, "bad start": badStart,
		"stop cycle": stopCycle, "calls among members": callsAmongMembers, "second stop": secondStop,
		"late arrival": lateArrival, "unanswered": unanswered, "subset stop": subsetStop, "quorum cycle": quorumCycle,
	} {
		t.Run(name, func(t *testing.T) {
			f := &fixture{Stage: s, T: t, ctx: Context(t)}
			f.spawn()
			test(f)
			Must(t, f.mesh.Stop(f.ctx))
			for len(s.Entered) > 0 || len(s.Ended) > 0 {
				select {
				case <-s.Entered:
				case <-s.Ended:
				}
			}
		})
	}
}

// spawn replaces the mesh.
func (f *fixture) spawn(opts ...actors.Option) {
	f.Helper()
	if f.mesh.Size() > 0 {
		Must(f, f.mesh.Stop(f.ctx))
	}
	mesh, err := actors.SpawnMesh[Probe](f.ctx, f.Systems[0], "probes", f.Where, "", opts...)
	Must(f, err)
	f.T.Cleanup(func() { _ = mesh.Stop(context.Background()) })
	f.mesh, f.one = mesh, mesh.Member(2)
}

// from returns the mesh as another system finds it.
func (f *fixture) from(i int) actors.Mesh[Probe] {
	mesh, err := actors.FindMesh[Probe](f.ctx, f.Systems[i%len(f.Systems)], "probes")
	if err != nil {
		f.Error(err)
	}
	return mesh
}

// block returns once f.one is busy.
func (f *fixture) block(ctx context.Context) *actors.Future[None] {
	blocked := actors.Start(ctx, f.one, (*Probe).Block, None{})
	Equal(f, Next(f, f.Entered), "probes/2")
	return blocked
}

// hold keeps f.one from stopping, until release.
func (f *fixture) hold() (release func()) {
	Must(f, actors.Tell(f.ctx, f.one, (*Probe).Hold, None{}))
	Next(f, f.Entered)
	return func() { f.Release <- None{} }
}

func order(f *fixture) {
	const senders, each = 4, 300
	f.spawn(actors.MailboxLimit(8))
	together(f, senders, func(sender int) (err error) {
		to := f.from(sender).Member(2)
		for i := 0; i < each && err == nil; i++ {
			switch n := sender*each + i; {
			case i%10 == 9:
				if got, failure := actors.Call(f.ctx, to, (*Probe).Append, n); got != n {
					err = fmt.Errorf("got %d, want %d: %v", got, n, failure)
				}
			case i%2 == 0:
				err = actors.Tell(f.ctx, to, (*Probe).Append, n)
			default:
				actors.Start(f.ctx, to, (*Probe).Append, n)
			}
		}
		return err
	})
	var seen [senders]int
	for _, n := range Do(f, f.one, (*Probe).Log, None{}) {
		if seen[n/each] != n%each {
			f.Fatalf("message %d of sender %d came in place %d", n%each, n/each, seen[n/each])
		}
		seen[n/each]++
	}
	Equal(f, seen, "[300 300 300 300]")
}

func handlerErrors(f *fixture) {
	Do(f, f.one, (*Probe).Append, 1)
	Expect(f, ErrOf(actors.Call(f.ctx, f.one, (*Probe).Fail, "")), troupe.ErrNotFound, `Fail of actor "probes/2"`, "no such key")
	Equal(f, Do(f, f.one, (*Probe).Log, None{}), "[1]")
	Expect(f, ErrOf(actors.Call(f.ctx, f.one, (*Probe).Sum, Sum{})), troupe.ErrFailedPrecondition, "only in a CallAll")
}

func crashes(f *fixture) {
	for i, how := range []string{"panic", "goexit"} {
		f.block(f.ctx)
		Must(f, actors.Tell(f.ctx, f.one, (*Probe).Append, 1))
		crash := actors.Start(f.ctx, f.one, (*Probe).Fail, how)
		Must(f, actors.Tell(f.ctx, f.one, (*Probe).Append, 2))
		f.Release <- None{}
		Expect(f, ErrOf(crash.Wait(f.ctx)), troupe.ErrInternal, "(*Probe).Fail")
		Equal(f, Do(f, f.one, (*Probe).Log, None{}), "[2]")
		Equal(f, Do(f, f.one, (*Probe).Info, None{}).Restarts, fmt.Sprint(i+1))
	}
}

func restartLimit(f *fixture) {
	f.spawn(actors.Restarts(1, 0, 0))
	f.block(f.ctx)
	var calls []*actors.Future[None]
	for range 3 {
		calls = append(calls, actors.Start(f.ctx, f.one, (*Probe).Fail, "panic"))
	}
	f.Release <- None{}
	Expect(f, ErrOf(calls[0].Wait(f.ctx)), troupe.ErrInternal)
	Expect(f, ErrOf(calls[1].Wait(f.ctx)), troupe.ErrInternal)
	Expect(f, ErrOf(calls[2].Wait(f.ctx)), actors.ErrStopped, "no restarts left", "a bug")
	Expect(f, f.one.Wait(f.ctx), actors.ErrStopped, "a bug")
	Expect(f, ErrOf(actors.CallAll(f.ctx, f.mesh, (*Probe).Sum, Sum{})), actors.ErrStopped, "no restarts left")
	f.expectSums(f.mesh.Subset(0, 1), Sum{}, "[1 1]")
}

func cancel(f *fixture) {
	running, cancelRunning := context.WithCancel(f.ctx)
	defer cancelRunning()
	queued, cancelQueued := context.WithCancelCause(f.ctx)
	blocked := f.block(running)
	skipped := actors.Start(queued, f.one, (*Probe).Append, 1)

	// The end of a wait is not the end of its call.
	Expect(f, ErrOf(blocked.Wait(expired())), context.DeadlineExceeded)
	cancelQueued(errors.New("no longer wanted"))
	Expect(f, ErrOf(skipped.Wait(f.ctx)), context.Canceled, "no longer wanted")
	cancelRunning() // with nobody waiting
	Expect(f, Next(f, f.Ended), context.Canceled)
	Expect(f, ErrOf(blocked.Wait(f.ctx)), context.Canceled)
	Equal(f, Do(f, f.one, (*Probe).Log, None{}), "[]")
}

func expired() context.Context {
	ctx, cancel := context.WithDeadline(context.Background(), time.Time{})
	defer cancel()
	return ctx
}

func deadline(f *fixture) {
	want, _ := f.ctx.Deadline()
	info, err := actors.Call(f.ctx, f.one, (*Probe).Info, None{})
	if Must(f, err); info.Deadline.Sub(want).Abs() > 10*time.Second {
		f.Fatalf("the handler's deadline is %v, and the caller's %v", info.Deadline, want)
	}
	// A call can time out before it has begun, so longer ones follow until one has.
	for limit := 10 * time.Millisecond; len(f.Entered) == 0; limit *= 2 {
		ctx, cancel := context.WithTimeout(f.ctx, limit)
		Expect(f, ErrOf(actors.Call(ctx, f.one, (*Probe).Block, None{})), context.DeadlineExceeded)
		cancel()
		Do(f, f.one, (*Probe).Log, None{})
	}
	Expect(f, Next(f, f.Ended), context.DeadlineExceeded)
}

// A timeout passes when the test says, long before its deadline. To another process, its
// call is then like one that was long on its way.
type timeout struct {
	context.Context
	passed chan struct{}
}

func (t timeout) Done() <-chan struct{} { return t.passed }

func (t timeout) Err() error {
	select {
	case <-t.passed:
		return context.DeadlineExceeded
	default:
		return nil
	}
}

func lateArrival(f *fixture) {
	first, second := timeout{f.ctx, make(chan struct{})}, timeout{f.ctx, make(chan struct{})}
	running := f.block(first)
	queued := actors.Start(second, f.one, (*Probe).Append, 1)
	close(second.passed)
	Expect(f, ErrOf(queued.Wait(f.ctx)), context.DeadlineExceeded)
	close(first.passed)
	Expect(f, ErrOf(running.Wait(f.ctx)), context.DeadlineExceeded)
	Expect(f, Next(f, f.Ended), context.DeadlineExceeded)
	Equal(f, Do(f, f.one, (*Probe).Log, None{}), "[]")
}

// fill sends until a sender has to wait, and returns how many got in.
func (f *fixture) fill() (sent int) {
	for ; sent < 100; sent++ {
		ctx, cancel := context.WithTimeout(f.ctx, 100*time.Millisecond)
		err := actors.Tell(ctx, f.one, (*Probe).Append, sent)
		if cancel(); err != nil {
			Expect(f, err, context.DeadlineExceeded)
			break
		}
	}
	return sent
}

func fullMailbox(f *fixture) {
	f.spawn(actors.MailboxLimit(3))
	f.block(f.ctx)
	sent := f.fill()
	if sent > 3 {
		f.Fatalf("a mailbox of 3 took %d messages", sent)
	}
	Do(f, f.mesh.Member(1), (*Probe).Append, 0) // others are not held up
	replies, err := actors.CallQuorum(f.ctx, f.mesh, 2, (*Probe).Vote, nil)
	Must(f, err)
	Equal(f, replies, "map[0:0 1:1]")
	told := make(chan error)
	go func() { told <- actors.Tell(f.ctx, f.one, (*Probe).Append, sent) }()
	f.Release <- None{}
	Must(f, Next(f, told))
	Equal(f, Do(f, f.one, (*Probe).Log, None{}), fmt.Sprint([]int{0, 1, 2, 3}[:sent+1]))
}

func stop(f *fixture) {
	blocked := f.block(f.ctx)
	queued := actors.Start(f.ctx, f.one, (*Probe).Append, 1)
	Must(f, f.one.Stop(f.ctx))
	Expect(f, Next(f, f.Ended), context.Canceled)
	Expect(f, ErrOf(blocked.Wait(f.ctx)), actors.ErrStopped, "Stop was called")
	Expect(f, ErrOf(queued.Wait(f.ctx)), actors.ErrStopped)
	Expect(f, ErrOf(actors.Call(f.ctx, f.one, (*Probe).Append, 1)), actors.ErrStopped)
	Must(f, f.one.Stop(f.ctx))
	Must(f, f.mesh.Subset(1).Stop(f.ctx))
	Expect(f, f.mesh.Member(1).Wait(f.ctx), actors.ErrStopped)
	Do(f, f.mesh.Member(0), (*Probe).Append, 1)
	Must(f, f.mesh.Stop(f.ctx))
	Expect(f, ErrOf(actors.CallAll(f.ctx, f.mesh, (*Probe).Sum, Sum{})), actors.ErrStopped)
	for _, s := range f.Systems {
		Expect(f, ErrOf(actors.FindMesh[Probe](f.ctx, s, "probes")), troupe.ErrNotFound)
	}
}

// secondStop stops a mesh again, after the first Stop has given up on a member.
func secondStop(f *fixture) {
	defer f.hold()()
	for _, stop := range []func(context.Context) error{f.mesh.Stop, f.mesh.Stop, f.one.Stop} {
		ctx, cancel := context.WithTimeout(f.ctx, 30*time.Millisecond)
		defer cancel()
		Expect(f, stop(ctx), context.DeadlineExceeded)
	}
}

func subsetStop(f *fixture) {
	release, stopped := f.hold(), make(chan error, 1)
	go func() { stopped <- f.mesh.Subset(2, 1).Stop(f.ctx) }()
	second := f.mesh.Member(1).Wait(f.ctx)
	release()
	Expect(f, second, actors.ErrStopped)
	Must(f, Next(f, stopped))
}

func tensors(f *fixture) {
	large, err := tensor.New(slices.Repeat([]float32{1, float32(math.NaN()), -0.5}, 1<<17), 3, 1<<17)
	Must(f, err)
	empty, err := tensor.Zeros(tensor.Int32, 0, 4)
	Must(f, err)
	for _, want := range []*tensor.Tensor{large, empty, tensor.Scalar(true), nil} {
		if got := Do(f, f.one, (*Probe).Echo, want); !tensor.Equal(got, want) {
			f.Errorf("got %v, want %v", got, want)
		}
	}
}

func cycles(f *fixture) {
	a, b, c := f.mesh.Member(0), f.mesh.Member(1), f.one
	Equal(f, Do(f, a, (*Probe).Relay, Route{Via: []actors.Ref[Probe]{b, c}}), "2")
	for _, via := range [][]actors.Ref[Probe]{{a}, {b, a}, {b, c, a}, {b, c, b}} {
		Expect(f, ErrOf(actors.Call(f.ctx, a, (*Probe).Relay, Route{Via: via})), actors.ErrDeadlock)
	}
	Expect(f, ErrOf(actors.Call(f.ctx, c, (*Probe).SumOver, f.mesh)), actors.ErrDeadlock)

	// Two calls that have nothing to do with each other.
	there := actors.Start(f.ctx, b, (*Probe).Relay, Route{[]actors.Ref[Probe]{c}, true})
	back := actors.Start(f.ctx, c, (*Probe).Relay, Route{[]actors.Ref[Probe]{b}, true})
	Next(f, f.Entered)
	Next(f, f.Entered)
	f.Release <- None{}
	f.Release <- None{}
	if err := errors.Join(ErrOf(there.Wait(f.ctx)), ErrOf(back.Wait(f.ctx))); err != nil {
		Expect(f, err, actors.ErrDeadlock) // unless one call got in before the other had begun to wait
	}

	// A long wait is no cycle.
	f.block(f.ctx)
	patient, cancel := context.WithTimeout(f.ctx, 50*time.Millisecond)
	defer cancel()
	Expect(f, ErrOf(actors.Call(patient, a, (*Probe).Relay, Route{Via: []actors.Ref[Probe]{b, c}})), context.DeadlineExceeded)
}

// quorumCycle has each member need the reply of another, though of none in particular.
func quorumCycle(f *fixture) {
	f.spawn(actors.MailboxLimit(1)) // so some also wait for room
	var polls []*actors.Future[None]
	for i := range 3 {
		polls = append(polls, actors.Start(f.ctx, f.from(i+1).Member(i), (*Probe).Poll, f.from(i+1)))
		Next(f, f.Entered)
	}
	for range polls {
		f.Release <- None{}
	}
	var failures []error
	for _, poll := range polls {
		failures = append(failures, ErrOf(poll.Wait(f.ctx)))
	}
	Must(f, f.ctx.Err())
	Expect(f, errors.Join(failures...), actors.ErrDeadlock)
}

// stopCycle has one actor wait for the end of another, which waits for its reply.
func stopCycle(f *fixture) {
	err := ErrOf(actors.Call(f.ctx, f.mesh.Member(0), (*Probe).Outlast, f.one))
	Expect(f, errors.Join(err, Next(f, f.Ended)), actors.ErrDeadlock)
}

// fullCycle has one actor wait for room at another, which waits for its reply. Whichever
// of them gets the error, neither may hang.
func fullCycle(f *fixture) {
	f.spawn(actors.MailboxLimit(1))
	Expect(f, ErrOf(actors.Call(f.ctx, f.one, (*Probe).Flood, f.one)), actors.ErrDeadlock, "mailbox is full")
	if _, err := actors.Call(f.ctx, f.mesh.Member(0), (*Probe).Flood, f.mesh.Member(1)); err != nil {
		Expect(f, err, actors.ErrDeadlock, "mailbox is full")
	}
}

func names(f *fixture) {
	last := f.Systems[len(f.Systems)-1]
	Expect(f, ErrOf(actors.Spawn[Probe](f.ctx, last, "probes", "")), troupe.ErrAlreadyExists)
	Expect(f, ErrOf(actors.Find[Probe](f.ctx, last, "probes")), troupe.ErrInvalidArgument, "FindMesh")
	Expect(f, ErrOf(actors.Find[Board](f.ctx, last, "probes/0")), troupe.ErrInvalidArgument, "of type")
	member, err := actors.Find[Probe](f.ctx, last, "probes/1")
	Must(f, err)
	Equal(f, Do(f, member, (*Probe).Info, None{}).Name, "probes/1")

	for range testenv.Size(10, 3) {
		won := make(chan actors.Ref[Probe], 6)
		together(f, cap(won), func(i int) error {
			r, err := actors.Spawn[Probe](f.ctx, f.Systems[i%len(f.Systems)], "only", "")
			if err == nil {
				won <- r
			} else if errors.Is(err, troupe.ErrAlreadyExists) {
				err = nil
			}
			return err
		})
		Equal(f, len(won), "1")
		for i, s := range f.Systems {
			found, err := actors.Find[Probe](f.ctx, s, "only")
			Must(f, err)
			Do(f, found, (*Probe).Append, i)
		}
		only := <-won
		Equal(f, len(Do(f, only, (*Probe).Log, None{})), fmt.Sprint(len(f.Systems)))
		Must(f, only.Stop(f.ctx))
		Expect(f, ErrOf(actors.Find[Probe](f.ctx, last, "only")), troupe.ErrNotFound)
	}
}

func watch(f *fixture) {
	f.spawn(actors.Restarts(1, 0, 0))
	watcher := f.mesh.Member(0)
	Do(f, watcher, (*Probe).Watch, f.one)
	Expect(f, ErrOf(actors.Call(f.ctx, f.one, (*Probe).Fail, "panic")), troupe.ErrInternal)
	Do(f, f.one, (*Probe).Append, 1)
	Do(f, watcher, (*Probe).Append, 1)
	Equal(f, len(f.Ended), "0") // a restart is no stop
	Expect(f, ErrOf(actors.Call(f.ctx, f.one, (*Probe).Fail, "panic")), troupe.ErrInternal)
	Expect(f, Next(f, f.Ended), actors.ErrStopped, "probes/2", "a bug")
	Do(f, watcher, (*Probe).Watch, f.one)
	Expect(f, Next(f, f.Ended), actors.ErrStopped)
}

func (f *fixture) expectSums(m actors.Mesh[Probe], q Sum, want string) {
	f.Helper()
	sums, err := actors.CallAll(f.ctx, m, (*Probe).Sum, q)
	Must(f, err)
	Equal(f, sums, want)
}

func rounds(f *fixture) {
	f.expectSums(f.mesh, Sum{Base: 10}, "[33 33 33]")
	f.expectSums(f.mesh, Sum{Base: 1, Len: 1 << 17}, "[6 6 6]")
	f.expectSums(f.mesh, Sum{Atomic: true}, "[3 3 3]")
	f.expectSums(f.mesh.Subset(2, 1), Sum{Atomic: true}, "[3 3]")
	f.expectSums(f.mesh.Subset(2, 1).Subset(0), Sum{}, "[2]")
	Equal(f, Do(f, f.one, (*Probe).SumOver, f.mesh.Subset(0, 1)), "[1 1]")
	votes, err := actors.StartAll(f.ctx, f.mesh.Subset(2, 0, 1), (*Probe).Vote, nil).Wait(f.ctx)
	Must(f, err)
	Equal(f, votes, "[2 0 1]")
}

func concurrentRounds(f *fixture) {
	f.spawn(actors.MailboxLimit(2))
	subsets := [][]int{{0, 1, 2}, {0, 1}, {1, 2}, {2, 0}, {2, 1, 0}}
	together(f, 10, func(caller int) error {
		members := subsets[caller%len(subsets)]
		m := f.from(caller).Subset(members...)
		for i := range testenv.Size(30, 8) {
			base, want := caller*1000+i, 0
			for _, member := range members {
				want += base + member
			}
			sums, err := actors.CallAll(f.ctx, m, (*Probe).Sum, Sum{Base: base})
			if !slices.Equal(sums, slices.Repeat([]int{want}, len(members))) {
				return fmt.Errorf("got %v, want %d: %v", sums, want, err)
			}
		}
		return nil
	})
}

// callsAmongMembers has a member with a full mailbox call the others, while calls to all wait for room.
func callsAmongMembers(f *fixture) {
	f.spawn(actors.MailboxLimit(1))
	together(f, 8, func(caller int) (err error) {
		m := f.from(caller / 2)
		for i := 0; i < testenv.Size(30, 8) && err == nil; i++ {
			if caller%2 == 0 {
				_, err = actors.CallAll(f.ctx, m, (*Probe).Vote, nil)
			} else {
				_, err = actors.Call(f.ctx, m.Member(2), (*Probe).Relay, Route{Via: []actors.Ref[Probe]{m.Member(1), m.Member(0)}})
			}
		}
		return err
	})
}

func failedRounds(f *fixture) {
	call := func(ctx context.Context, fault string) *actors.Future[[]int] {
		return actors.StartAll(ctx, f.mesh, (*Probe).Sum, Sum{Faults: map[int]string{1: fault}})
	}
	for fault, kind := range map[string]error{"panic": troupe.ErrInternal, "error": troupe.ErrNotFound, "skip": troupe.ErrFailedPrecondition} {
		err := ErrOf(call(f.ctx, fault).Wait(f.ctx))
		if Expect(f, err, kind); strings.Contains(err.Error(), "probes/0") || strings.Contains(err.Error(), "probes/2") {
			f.Errorf("the error names a member that only noticed: %v", err)
		}
		f.expectSums(f.mesh, Sum{}, "[3 3 3]")
	}
	ctx, cancel := context.WithCancel(f.ctx)
	blocked := call(ctx, "block")
	Next(f, f.Entered)
	cancel()
	Expect(f, Next(f, f.Ended), context.Canceled)
	Expect(f, ErrOf(blocked.Wait(f.ctx)), context.Canceled)
	f.expectSums(f.mesh, Sum{}, "[3 3 3]")
}

func unanswered(f *fixture) {
	defer f.hold()()
	ctx := timeout{f.ctx, make(chan struct{})}
	votes := actors.StartAll(ctx, f.mesh, (*Probe).Vote, nil)
	Do(f, f.mesh.Member(0), (*Probe).Log, None{})
	Do(f, f.mesh.Member(1), (*Probe).Log, None{})
	close(ctx.passed)
	Expect(f, ErrOf(votes.Wait(f.ctx)), context.DeadlineExceeded, `Vote had no reply from "probes/2": `)
}

func orderWithRounds(f *fixture) {
	var want []int
	for i := 0; i < 60; i += 2 {
		actors.StartAll(f.ctx, f.mesh, (*Probe).Append, i)
		Must(f, actors.Tell(f.ctx, f.one, (*Probe).Append, i+1))
		want = append(want, i, i+1)
	}
	Equal(f, Do(f, f.one, (*Probe).Log, None{}), fmt.Sprint(want))
}

func quorum(f *fixture) {
	vote := func(k int, faults map[int]string) (map[int]int, error) {
		return actors.CallQuorum(f.ctx, f.mesh, k, (*Probe).Vote, faults)
	}
	for _, fault := range []string{"block", "error", "panic"} {
		replies, err := vote(2, map[int]string{1: fault})
		Must(f, err)
		Equal(f, replies, "map[0:0 2:2]")
	}
	replies, err := vote(3, nil) // so the one that blocked was cancelled
	Must(f, err)
	Equal(f, replies, "map[0:0 1:1 2:2]")
	Expect(f, ErrOf(vote(2, map[int]string{0: "error", 1: "block", 2: "error"})), troupe.ErrNotFound, "2 of 3 members failed")
	Expect(f, ErrOf(vote(4, nil)), troupe.ErrInvalidArgument)
}

func badStart(f *fixture) {
	_, err := actors.SpawnMesh[Probe](f.ctx, f.Systems[0], "bad", f.Where, "1")
	if err == nil {
		f.Fatal("the mesh was spawned")
	}
	Expect(f, err, err, "member 1", "a bad start")
	for _, name := range []string{"bad", "bad/0", "bad/2"} {
		Expect(f, ErrOf(actors.Find[Probe](f.ctx, f.Systems[0], name)), troupe.ErrNotFound)
	}
	Expect(f, ErrOf(actors.SpawnMesh[Board](f.ctx, f.Systems[0], "bad", f.Where, "")), troupe.ErrNotFound, "not registered")
	Expect(f, ErrOf(actors.SpawnMesh[Probe](f.ctx, f.Systems[0], "bad", f.Where, 1)), troupe.ErrInvalidArgument)
}
