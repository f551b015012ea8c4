package actors

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/actors/internal/codec"
	"github.com/troupe-engine/troupe/actors/internal/protosystem"
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/observe"
	"github.com/troupe-engine/troupe/internal/wiring"
	"github.com/troupe-engine/troupe/internal/wiring/seal"
)

// A System holds the actors of one engine, the types that can be spawned there, and
// their names. Make one with [New].
type System struct {
	engine   wiring.Engine
	logger   *slog.Logger
	observer *observe.Observer // may be nil
	proto    *actor.ActorSystem
	workers  workers
	lastID   atomic.Uint64
	living   sync.WaitGroup // one for each actor, until it has stopped
	close    func()
	forget   func()

	messageLimit int // maxMessage, except in tests

	// mu is taken after a Context's, and before an actor's or a link's. It also guards
	// the network and the meshes.
	mu        sync.Mutex
	closed    bool
	types     map[string]*registration
	cells     map[uint64]*cell
	names     map[string]*cell
	claims    map[string]*claim
	meshes    map[uint64]*meshState
	meshNames map[string]*meshState
	network   *network // nil unless the engine is in a cluster
}

// New returns the system for e's actors. An engine has one at a time, which closes with it.
func New(e *troupe.Engine) (*System, error) {
	engine, err := troupe.Internal(seal.Key{}).Of(e)
	if err != nil {
		return nil, err
	}
	s := &System{
		engine: engine, logger: engine.Logger(), observer: engine.Rounds().Observer, messageLimit: maxMessage,
		types: map[string]*registration{}, cells: map[uint64]*cell{}, names: map[string]*cell{},
		claims: map[string]*claim{}, meshes: map[uint64]*meshState{}, meshNames: map[string]*meshState{},
	}
	s.proto = protosystem.New(s.logger, func(*actor.DeadLetterEvent) {})
	s.lastID.Store(rand.Uint64()>>1 + 1) // so that no two processes give out the same
	unwatch, err := engine.ShowActors(s.snapshot, s.inHandler)
	if err != nil {
		return nil, err
	}
	s.close = sync.OnceFunc(func() {
		s.stopEverything()
		unwatch()
	})
	if s.forget, err = engine.OnClose(func() error { s.close(); return nil }); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *System) check(ctx context.Context) error {
	if s == nil || s.close == nil {
		return errNoSystem
	}
	return checkContext(ctx)
}

// Close stops every actor of this process, fails the calls that wait, and returns when
// the running handlers have. So in a handler it is [ErrDeadlock]. Closing twice is harmless.
func (s *System) Close() error {
	if err := s.check(context.Background()); err != nil {
		return err
	}
	if s.inHandler() {
		return fmt.Errorf("closing the system in one of its handlers: %w", ErrDeadlock)
	}
	s.close()
	s.forget()
	return nil
}

func (s *System) inHandler() bool { return s.workers.servedHere() != nil }

func (s *System) stopEverything() {
	s.mu.Lock()
	s.closed = true
	cells, meshes, n := slices.Collect(maps.Values(s.cells)), slices.Collect(maps.Values(s.meshes)), s.network
	s.mu.Unlock()

	// All are refused first, so that none takes its parent's stop for the cause.
	cells = slices.DeleteFunc(cells, func(a *cell) bool { return !a.refuse(errClosed) })
	for _, a := range cells {
		s.proto.Root.Stop(a.pid)
	}
	if n != nil {
		n.Close()
	}
	for _, m := range meshes {
		m.dissolve(errClosed)
	}
	s.living.Wait()
	s.workers.close()
	s.proto.Shutdown()
}

// newIDs returns the first of n consecutive ids.
func (s *System) newIDs(n int) uint64 { return s.lastID.Add(uint64(n)) - uint64(n) + 1 }

// A registration is a type that can be spawned.
type registration struct {
	*actorType
	args  reflect.Type
	start func(c *Context, args any) (state any, err error)
}

// Register lets actors of type A be spawned in this process, also by other processes. So
// register before joining a job. start is A's constructor: it is called whenever an actor
// starts or restarts, with the arguments that were given to spawn it.
//
// If *A is an io.Closer, Close is called when the actor stops, and before it restarts.
func Register[A, Args any](s *System, start func(*Context, Args) (*A, error)) error {
	t := typeOf[A]()
	switch err := s.check(context.Background()); {
	case err != nil:
		return err
	case start == nil:
		return errs.Invalid("the constructor of %s is nil", t.short)
	case reflect.TypeFor[A]().Name() == "":
		return errs.Invalid("the type of an actor needs a name, and %v has none", reflect.TypeFor[A]())
	}
	r := &registration{t, reflect.TypeFor[Args](), func(c *Context, args any) (any, error) {
		typed, _ := args.(Args) // which fails only for a nil interface
		if encoded, ok := args.(encodedArgs); ok {
			typed = *new(Args)
			if err := s.decode(encoded, &typed); err != nil {
				return nil, err
			}
		}
		state, err := start(c, typed)
		switch {
		case err != nil:
			return nil, err
		case state == nil:
			return nil, errs.Invalid("the constructor of %s returned nil", t.short)
		}
		return state, nil
	}}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.closed:
		return errClosed
	case s.types[t.name] != nil:
		return errs.New(errs.AlreadyExists, "the type %s is registered already", t.name)
	}
	s.types[t.name] = r
	return nil
}

// encodedArgs is a constructor's arguments, as they come from another process.
type encodedArgs []byte

// registered needs the lock. args is the type of the arguments, or nil if they are encoded.
func (s *System) registered(name string, args reflect.Type) (*registration, error) {
	switch r := s.types[name]; {
	case s.closed:
		return nil, errClosed
	case r == nil:
		return nil, errs.New(errs.NotFound, "the type %s is not registered in this process", name)
	case args != nil && args != r.args && !(r.args.Kind() == reflect.Interface && args.Implements(r.args)):
		return nil, errs.Invalid("the constructor of %s takes %v, not %v", r.short, r.args, args)
	default:
		return r, nil
	}
}

// maxMessage is the most bytes that a request, a reply or a constructor's arguments can
// have between processes.
const maxMessage = 256 << 20

func (s *System) encode(v any) ([]byte, error) {
	data, err := codec.Encode(v)
	if len(data) > s.messageLimit {
		return nil, s.errTooLarge(len(data))
	}
	return data, err
}

func (s *System) errTooLarge(bytes int) error {
	return errs.New(errs.ResourceExhausted, "the message has %d bytes, and the limit between processes is %d", bytes, s.messageLimit)
}

// decode also ties the Refs and Meshes in a message to s.
func (s *System) decode(data []byte, v any) error {
	return codec.Decode(data, v, func(part any) {
		if handle, ok := part.(interface{ bind(*System) }); ok {
			handle.bind(s)
		}
	})
}
