package collectives

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/observe"
	"github.com/troupe-engine/troupe/internal/rounds/groups"
	"github.com/troupe-engine/troupe/internal/rounds/round"
	"github.com/troupe-engine/troupe/internal/spin"
	"github.com/troupe-engine/troupe/internal/wiring/messaging"
)

// A call is the message by which a rank arrives at a round, and the place where
// it hears the outcome.
type call struct {
	signal spin.Signal
	callState
	watch  contextWatch
	posted func() bool // signal.Posted, which would be allocated for each wait
}

// callState is the part of a call that is wiped before reuse.
type callState struct {
	failure *round.Failure
	// done is set where no goroutine waits for the call.
	done func(groups.Result, error)

	round.Call

	pass       *pass                 // to help with, after a helpWanted event
	ownSegment int                   // the segment of the pass to begin with
	delegated  func(context.Context) // to run, after a workDelegated event
	// unpolled says that the network counts the call among its sleepers.
	unpolled bool

	// In a SendReceive the caller waits for the receive, whose send this is. The send is
	// unwatched meanwhile, so other goroutines must do its work.
	send      *call
	unwatched bool

	group   *Group
	members []int // as in its Rank
	quorum  quorum
	value   *valueCall
	began   observe.Moment // zero unless the call is observed
	// retained says that the machine or a message may still point to the call
	// after it has finished, so it is never reused.
	retained bool
}

// Events for the goroutine that waits for a call.
const (
	finished = 1 << iota
	helpWanted
	workDelegated
	contextEnded // perhaps that of an earlier call, so it only wakes the goroutine
)

// callCache keeps the call that a rank last used, on a cache line of its own.
type callCache struct {
	atomic.Pointer[call]
	_ [56]byte
}

func ownerOf(c *round.Call) *call { return c.Owner.(*call) }

// hasWaiter reports whether a goroutine waits for c, and so can be given work.
func (c *call) hasWaiter() bool { return c.done == nil && !c.unwatched }

func (*call) Route() messaging.Route { return groupRoute }

func (c *call) Fail(err error) {
	if errs.IsClose(err) {
		if refusal := c.group.refusal.Load(); refusal != nil { // the mailbox does not know why it stopped
			err = *refusal
		}
	}
	c.finish(&round.Failure{Rank: round.Nobody, Cause: err})
}

func (g *Group) newCall(cache *callCache) *call {
	var c *call
	if cache != nil {
		c = cache.Swap(nil)
	}
	if c == nil {
		c, _ = g.spareCalls.Get().(*call)
	}
	if c == nil {
		c = new(call)
		c.signal.Init()
		c.posted = c.signal.Posted
	}
	c.Owner, c.group = c, g
	return c
}

func (g *Group) recycle(c *call, cache *callCache) {
	if c.retained {
		c.watch.end()
		return
	}
	c.callState = callState{}
	if cache == nil || !cache.CompareAndSwap(nil, c) {
		c.watch.end()
		g.spareCalls.Put(c)
	} else if g.refusal.Load() != nil { // Close may have emptied the cache already
		cache.empty()
	}
}

// begin prepares a call. An error means that there is no round to tell.
func (r *Rank) begin(kind round.Kind, opts []Option) (*call, error) {
	if err := r.check(); err != nil {
		return nil, err
	}
	if !definitions[kind].defined {
		return nil, errs.New(errs.Internal, "%v has no definition", kind)
	}
	c := r.group.newCall(r.cache)
	c.Kind, c.Scope, c.Rank, c.members = kind, r.scope, r.id, r.members
	c.Blocking, c.Timed = true, r.group.timed
	if len(opts) > 0 {
		c.apply(opts, r.size)
		if len(c.Key) > maxKeyBytes {
			defer r.group.recycle(c, r.cache)
			return nil, errs.Invalid("%v: the key has %d bytes, and the limit is %d", kind, len(c.Key), maxKeyBytes)
		}
	}
	return c, nil
}

// refuse makes c fail its round with err, unless that is nil or not the first.
func (c *call) refuse(err error) {
	if err != nil && c.Invalid == nil {
		c.Invalid = err
	}
}

// finish hands c back to its owner, who may reuse it at once.
func (c *call) finish(f *round.Failure) {
	if c.failure = f; c.Kind == round.Accept || c.Kind == round.Open {
		c.Holder.(*openedScope).deadline = c.Deadline
	}
	if c.done == nil {
		c.signal.Post(finished)
		return
	}
	if c.unpolled {
		c.group.noteSleeping(false)
	}
	done, result, err := c.done, groups.Result{Parts: c.Got, Tags: c.Tags}, c.err()
	if c.began != 0 {
		c.observe(context.Background(), 0, err)
	}
	c.group.recycle(c, nil)
	done(result, err)
}

func (c *call) err() error {
	if c.failure == nil {
		return nil
	}
	err := newRoundError(c.Kind, c.Key, c.failure)
	if errors.Is(err.Err, ErrUndecided) { // a call's own does not come by way of the machine
		err.Err = undecidedElsewhere{err.Err}
	}
	err.processOf = c.group.processes(c.members)
	err.leftOut = err.Rank == c.Rank && errors.Is(err.Err, ErrLeftOut)
	return err
}

// do makes a call whose results are all in the caller's buffers.
func (r *Rank) do(ctx context.Context, c *call) error {
	err := r.perform(ctx, c)
	r.group.recycle(c, r.cache)
	return err
}

// fetch makes a call whose round allocates the results.
func (r *Rank) fetch(ctx context.Context, c *call) ([][]byte, error) {
	defer r.group.recycle(c, r.cache)
	if err := r.perform(ctx, c); err != nil {
		return nil, err
	}
	return c.Got, nil
}

// bind notes in c what its context says, and returns the one to wait under.
func (c *call) bind(ctx context.Context) context.Context {
	if ctx == nil {
		c.refuse(errNoContext)
		ctx = context.Background()
	}
	if c.Withdrawn == nil {
		c.Withdrawn = errs.FromContext(ctx)
	}
	if network := c.group.network; network != nil {
		c.InWork = groups.InWork(ctx, network)
	}
	if c.Timed {
		_, hasDeadline := ctx.Deadline()
		c.Timed = !hasDeadline
	}
	return ctx
}

// perform sends c to the group and waits for the outcome.
func (r *Rank) perform(ctx context.Context, c *call) error {
	if ctx = c.bind(ctx); c.Quorum > 0 && r.group.network != nil {
		growStack()
	}
	switch {
	case r.group.observer != nil && c.unobserved():
		return r.performObserved(ctx, c)
	case c.Quorum > 0 && c.Root == c.Rank:
		return r.performAsQuorumRoot(ctx, c)
	case c.Atomic && r.group.network != nil:
		return r.performAtomically(ctx, c)
	}
	r.post(c)
	r.await(ctx, c)
	return c.err()
}

func (r *Rank) post(c *call) {
	if r.starter != nil && r.starter.claim() {
		defer r.starter.release()
		if c.Blocking = false; c.send != nil {
			c.send.Blocking = false
		}
	}
	if c.send != nil {
		r.group.ref.Send((*sendReceiveMessage)(c))
		return
	}
	r.group.ref.Send(c)
}

// await returns once the engine has let go of c's buffers. Only the group's
// actor knows when that is, so the end of ctx is a message to it.
func (r *Rank) await(ctx context.Context, c *call) {
	g := r.group
	bytes, cancelled := max(len(c.Src), len(c.Dst)), false
	sleeps := c.Kind == round.Open || c.Kind == round.Accept || c.Quorum > 0
	for {
		switch {
		case c.signal.Posted():
		case len(g.ranks) < g.size && sleeps:
			// These serve requests, where polling would take the CPU from other requests.
		case len(g.ranks) < g.size:
			g.network.Poll(ctx, bytes, c.posted)
		case uint64(bytes)*uint64(r.size) <= maxActorBytes:
			c.signal.PollSmall(ctx, g.size > g.cores)
		default:
			c.signal.Poll(ctx, g.size > g.cores)
		}
		events := c.signal.Take()
		switch {
		case events != 0:
		case cancelled:
			events = c.park(nil)
		default:
			events = c.park(c.giveUpOn(ctx))
		}
		if events&helpWanted != 0 {
			c.pass.work(c.ownSegment)
		}
		if events&workDelegated != 0 {
			g.runDelegated(ctx, c.delegated)
		}
		if events&finished != 0 {
			return
		}
		if events == 0 {
			cancelled = true
			g.cancel(c, errs.FromContext(ctx))
			c.retained = true
		}
	}
}

func (c *call) park(giveUp <-chan struct{}) (events uint32) {
	c.group.noteSleeping(true)
	defer c.group.noteSleeping(false)
	return c.signal.Park(giveUp)
}

func (g *Group) noteSleeping(begins bool) {
	if g.network != nil {
		g.network.Sleeping(begins)
	}
}

func (g *Group) cancel(c *call, cause error) {
	g.ref.Send(&cancelMessage{call: c, cause: cause})
	if c.send != nil { // at once, since each may take a while to give up
		c.send.retained = true
		g.cancel(c.send, cause)
	}
}

// performAsQuorumRoot is perform for the root of a quorum round, which times the cut-off.
func (r *Rank) performAsQuorumRoot(ctx context.Context, c *call) error {
	r.post(c)
	announced := make(chan struct{})
	timer := time.AfterFunc(c.quorum.cutoff, func() {
		defer close(announced)
		r.group.ref.Send(&cutOffMessage{call: c})
	})
	r.await(ctx, c)
	if !timer.Stop() {
		<-announced
		c.retained = true
	}
	if c.failure == nil && c.quorum.contributors != nil {
		*c.quorum.contributors = slices.Clone(c.Contributors)
	}
	return c.err()
}

// growStack is for a call that is likely to be the first of a new goroutine, as in a
// request. Growing the stack in one step, while it has few frames, takes a tenth of the
// time that the runtime would spend doubling it on the way down to the socket.
//
//go:noinline
func growStack() {
	var room [6 << 10]byte
	keep(&room)
}

//go:noinline
func keep(*[6 << 10]byte) {}
