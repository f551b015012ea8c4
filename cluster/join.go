package cluster

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/cluster/internal/keeper"
	"github.com/troupe-engine/troupe/cluster/internal/secure"
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/membership"
	"github.com/troupe-engine/troupe/internal/observe"
	"github.com/troupe-engine/troupe/internal/wiring/messaging"
	"github.com/troupe-engine/troupe/internal/wiring/seal"
)

// Join adds this process to a job, and returns when it has a rank. The processes
// may start in any order. If the job is running already, this one is a newcomer,
// and waits for the others to call Regroup. A rolling job lets it in at once.
//
// ctx bounds the joining only; without a deadline, the limit is 5 minutes.
func Join(ctx context.Context, e *troupe.Engine, cfg Config) (*Node, error) {
	n, err := join(ctx, e, cfg)
	if err != nil {
		return nil, fmt.Errorf("join as process %d of %d: %w", cfg.Rank, cfg.Size, err)
	}
	return n, nil
}

func join(ctx context.Context, e *troupe.Engine, cfg Config) (*Node, error) {
	engine, err := troupe.Internal(seal.Key{}).Of(e)
	if err = cmp.Or(err, checkContext(ctx), cfg.check(), cfg.checkComplete()); err != nil {
		return nil, err
	}
	var k keeper.Keeper = keeper.Rendezvous(cfg.Addr)
	if cfg.Keeper != nil {
		k = keeper.Unseal(cfg.Keeper)
	}
	at, err := cfg.addresses(k)
	if err != nil {
		return nil, err
	}
	credentials, err := cfg.credentials(engine.Logger())
	if err != nil {
		return nil, err
	}

	n := newNode(engine, credentials)
	n.heartbeatLimit = cmp.Or(cfg.HeartbeatLimit, defaultHeartbeatLimit)
	n.log, n.rolling = observe.Guarded(engine.Logger().With("process", cfg.Rank)), cfg.Rolling
	n.arrivalCheck, n.limits = cfg.arrivalCheck, cfg.limits
	if cfg.Keeper == nil {
		n.rendezvous = cfg.Addr
	}
	ctx, cancel := n.bound(ctx)
	defer cancel()
	if err = n.start(ctx, &cfg, k, at); err == nil {
		_, err = n.await(ctx, "Join", nil)
		n.unreachable = "" // whoever was to come has
	}
	if err != nil {
		n.Close()
		return nil, err
	}
	return n, nil
}

func checkContext(ctx context.Context) error {
	if ctx == nil {
		return errs.Invalid("the context is nil")
	}
	return errs.FromContext(ctx)
}

// start sends the hello. Close undoes whatever part of it succeeded.
func (n *Node) start(ctx context.Context, cfg *Config, k keeper.Keeper, at addresses) error {
	n.starting.Lock()
	defer n.starting.Unlock()
	var err error
	if n.forget, err = n.engine.OnClose(func() error { n.close(errs.Interrupted, errs.Closed); return nil }); err != nil {
		return err
	}
	self := membership.Process{
		Rank: cfg.Rank, Size: cfg.Size, Local: max(cfg.Local, 1), MinSize: cfg.MinSize,
		Plaintext: cfg.Plaintext, Limit: n.heartbeatLimit, Host: cfg.Transport.host(), Rolling: cfg.Rolling,
	}
	if n.listener, self.Addr, err = at.bind(ctx, n.credentials.WithHeartbeatLimit(n.heartbeatLimit), n.engine.Logger()); err != nil {
		return err
	}
	if err = n.checkReach(cfg, at); err != nil {
		return err
	}
	self.ID = membership.ID(n.listener.ID())
	n.self = self
	if n.hide, err = n.engine.Show(n.snapshot); err != nil {
		return err
	}
	n.listener.Handle(secure.Bulk, n.accept)
	if err = n.attachActors(cfg.Actors); err != nil {
		return err
	}

	system := n.engine.Rounds().System
	if n.actor, err = system.Spawn("member", func(m messaging.Message) { m.(keeper.Callback)() }); err != nil {
		return err
	}
	// The actor waits for its member, since the keeper's connection can break as soon as it opens.
	made := make(chan struct{})
	defer close(made)
	n.tell(func() { <-made })
	n.keeper, err = n.openKeeper(ctx, k, keeper.Node{
		Self: self, System: system, Credentials: n.credentials, Listener: n.listener,
		Notify: func(notice membership.Notice) { n.tell(func() { n.member.Receive(n.now(), notice) }) },
		Broken: func(why error) { n.tell(func() { n.member.Broken(n.now(), why) }) },
	})
	if err != nil {
		return err
	}
	n.member = membership.NewMember(n.now(), self, n.keeper.Terms(), (*effects)(n))
	n.listener.Serve()
	n.ticker.Go(n.keepTicking)
	return nil
}

// keepTicking also finds out whether the process is starved: a goroutine that yields
// waits for a core as long as a socket's reader does, which a timer's does not.
func (n *Node) keepTicking() {
	var yielding atomic.Bool
	yield := func() {
		runtime.Gosched()
		yielding.Store(false)
	}
	tick := func() { n.member.Tick(n.now()) }
	keeper.Every(n.alive, membership.TickEvery(n.heartbeatLimit), func() {
		if yielding.Swap(true) {
			n.tell(n.member.Starved)
		} else {
			n.ticker.Go(yield)
		}
		n.tell(tick)
	})
}

// openKeeper logs a long wait for k.
func (n *Node) openKeeper(ctx context.Context, k keeper.Keeper, node keeper.Node) (keeper.Conn, error) {
	addr, _ := k.Addr() // Join has checked it
	awaited := fmt.Sprintf("the keeper at %q to answer", addr)
	if n.rendezvous != "" {
		awaited = keeper.Rendezvous(addr).Awaited()
	}
	var logging sync.WaitGroup
	defer logging.Wait()
	opening, opened := context.WithCancel(ctx)
	defer opened()
	began := time.Now()
	logging.Go(func() { keeper.Every(opening, n.longWait(), func() { n.logWait("Join", awaited, began) }) })
	return k.Open(ctx, node)
}
