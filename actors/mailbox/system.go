package mailbox

import (
	"cmp"
	"maps"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupe-engine/troupe/actors/internal/protosystem"
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/wiring/messaging"
)

type system struct {
	proto        *actor.ActorSystem
	labelled     bool
	mailboxLimit int
	cores        int32
	awakeWorkers atomic.Int32
	goroutines   sync.WaitGroup
	closeOnce    sync.Once

	mu      sync.Mutex
	live    map[*ref]struct{} // nil once Close has begun
	spawned uint64
	joining bool // Close is waiting for goroutines
}

func start(cfg messaging.Config) messaging.System {
	return &system{
		proto:        protosystem.New(cfg.Logger, failDeadLetter),
		labelled:     cfg.ProfileLabels,
		mailboxLimit: cmp.Or(cfg.MailboxLimit, messaging.DefaultMailboxLimit),
		cores:        int32(runtime.GOMAXPROCS(0)),
		live:         map[*ref]struct{}{},
	}
}

func failDeadLetter(letter *actor.DeadLetterEvent) {
	if m, ok := letter.Message.(messaging.Message); ok {
		m.Fail(errs.Closed)
	}
}

func (s *system) Spawn(name string, receive func(messaging.Message)) (messaging.Ref, error) {
	r := &ref{system: s, mailbox: newMailbox(s, name)}
	props := actor.PropsFromProducer(func() actor.Actor { return receiver(receive) },
		actor.WithMailbox(func() actor.Mailbox { return r.mailbox }))

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.live == nil {
		return nil, errs.Closed
	}
	r.pid = s.proto.Root.Spawn(props)
	r.process, _ = s.proto.ProcessRegistry.Get(r.pid)
	s.spawned++
	r.birth, s.live[r] = s.spawned, struct{}{}
	return r, nil
}

func (s *system) Actors() (actors []messaging.Ref) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range slices.SortedFunc(maps.Keys(s.live), func(a, b *ref) int { return cmp.Compare(a.birth, b.birth) }) {
		actors = append(actors, r)
	}
	return actors
}

func (s *system) Go(f func()) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.joining {
		return false
	}
	s.goroutines.Go(f)
	return true
}

func (s *system) Labelled() bool { return s.labelled }

func (s *system) Close() {
	s.closeOnce.Do(func() {
		s.mu.Lock()
		live := slices.Collect(maps.Keys(s.live))
		s.live = nil
		s.mu.Unlock()

		// Fail every backlog before waiting for anyone: a running message may
		// be waiting on one that is queued elsewhere.
		for _, r := range live {
			r.mailbox.refuse()
		}
		for _, r := range live {
			r.Stop()
		}

		s.mu.Lock()
		s.joining = true
		s.mu.Unlock()
		s.goroutines.Wait()
		s.proto.Shutdown()
	})
}

// A receiver is an actor.Actor that hands on the engine's messages.
type receiver func(messaging.Message)

func (r receiver) Receive(c actor.Context) {
	if m, ok := c.Message().(messaging.Message); ok {
		r(m)
	}
}

type ref struct {
	process  actor.Process // looked up once, which spares a send two frames
	system   *system
	pid      *actor.PID
	mailbox  *mailbox
	birth    uint64
	stopOnce sync.Once
}

func (r *ref) Send(m messaging.Message) { r.process.SendUserMessage(r.pid, m) }
func (r *ref) Received() uint64         { return r.mailbox.received.Load() }
func (r *ref) Queued() int              { return r.mailbox.UserMessageCount() }
func (r *ref) Name() string             { return r.mailbox.name }
func (r *ref) Busy() bool               { return r.mailbox.state.Load()&owned != 0 }

func (r *ref) OtherLanes(lane uint64) int { return r.mailbox.otherLanes(lane) }

func (r *ref) Stop() {
	r.stopOnce.Do(func() {
		r.mailbox.refuse()
		r.system.proto.Root.Stop(r.pid)
		r.mailbox.awaitStop()

		r.system.mu.Lock()
		defer r.system.mu.Unlock()
		delete(r.system.live, r)
	})
}
