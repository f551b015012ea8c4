package mesh

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"runtime"
	"sort"
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe-engine/troupe/cluster/internal/channel"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/observe"
	"github.com/troupe-engine/troupe/internal/rounds/groups"
	"github.com/troupe-engine/troupe/internal/rounds/netround"
	"github.com/troupe-engine/troupe/internal/rounds/round"
	"github.com/troupe-engine/troupe/internal/spin"
	"github.com/troupe-engine/troupe/internal/wiring/messaging"
	"github.com/troupe-engine/troupe/internal/wiring/seal"
)

// A Ballot names the verdict of one Atomic round, within a generation.
type Ballot = round.Ballot

// Config describes one generation, as one of its processes sees it.
type Config struct {
	System     messaging.System  // in which the group's actor runs
	Observer   *observe.Observer // is told of rounds; may be nil
	Timeout    time.Duration     // of a round with no deadline
	ScopeLimit int               // of open scopes; 0 means the default
	Ranks      []int             // how many consecutive ranks each process holds
	Self       int               // this process, as an index into Ranks
	Patience   Patience          // of Close

	// Processes has, by process, the number that people know it by. It may be nil.
	Processes []int
	// Describe names a process in errors. It may be nil.
	Describe func(process int) string
	// SilenceLimit is how soon a connection that carries nothing any more counts as
	// broken. 0 means never.
	SilenceLimit time.Duration
	// Impatient has a broken connection fail the rounds that need it at once. Suspect is
	// still called, and needs no answer.
	Impatient bool

	// Hosts has, by process, the shm.Host of those that want to share memory, and 0 for
	// the rest. All processes must have the same list. It may be nil.
	Hosts []uint64
	// Channels lists the kinds of channel to try for a connection, in order. Nil
	// means all that the system has.
	Channels []channel.Kind
	// ArrivalCheck is as in netround.Config.
	ArrivalCheck time.Duration
	// Limits, if set, replace those that follow from ScopeLimit.
	Limits round.Limits

	// Dial returns a connection that the peer passes to Accept of its own Mesh.
	Dial func(ctx context.Context, process int) (Conn, error)
	// Suspect reports a connection that broke or could not be made. It must not
	// block. The answer is Lost or Left for that process, or Fence.
	Suspect func(process int, why error)
	// Admit returns why this process may start no round, or nil. It may wait for a lease.
	Admit func() error
	// Decide proposes a verdict, and returns the one that was written first.
	Decide func(ctx context.Context, ballot Ballot, commit bool) (bool, error)
}

// A Conn is a connection whose handshake is over.
type Conn interface {
	io.ReadWriter // through TLS if encrypted
	// Raw returns the socket. Closing it ends the connection.
	Raw() net.Conn
	// Encrypted reports whether Read and Write go through TLS.
	Encrypted() bool
	// Redirect makes TLS read and write its records through rw from now on.
	Redirect(rw io.ReadWriter)
}

// A Mesh is one process's part of a generation. It is safe for concurrent use.
type Mesh struct {
	cfg     Config
	firsts  []int // each process's first rank, and then the size
	group   groups.Group
	public  *collectives.Group
	machine *netround.Machine // only the group's actor calls it

	links   []*link                 // by process; nil for this one
	awaited [2]atomic.Pointer[link] // the last that a call has waited on, and perhaps that of another call
	host    host
	poller  poller
	inboxes inboxes
	spare   spare
	streams atomic.Uint64

	unwatched atomic.Bool
	closing   atomic.Bool
	closeOnce sync.Once
	farewell  []byte

	ctx        context.Context // ends when the sockets close
	cancel     context.CancelFunc
	mu         sync.Mutex // orders starting a goroutine against the end of ctx
	goroutines sync.WaitGroup
}

// New starts a generation's group. It makes no connection yet.
func New(cfg Config) (*Mesh, error) {
	m := &Mesh{cfg: cfg, firsts: []int{0}, links: make([]*link, len(cfg.Ranks))}
	m.cfg.ScopeLimit = cmp.Or(cfg.ScopeLimit, groups.DefaultScopeLimit)
	if cfg.Channels == nil {
		m.cfg.Channels = channel.Kinds()
	}
	m.poller.mesh, m.poller.processors = m, int32(runtime.GOMAXPROCS(0))
	m.host.mesh = m
	for process, ranks := range cfg.Ranks {
		m.firsts = append(m.firsts, m.firsts[process]+ranks)
		if process != cfg.Self {
			m.links[process] = newLink(m, process)
		}
	}
	var processOf func(int) int
	if cfg.Processes != nil {
		processOf = processNumbers(m.firsts, cfg.Processes)
	}
	var err error
	m.public, m.group, err = collectives.Internal(seal.Key{}).NewGroup(groups.Config{
		System: cfg.System, Observer: cfg.Observer, Size: m.size(), Timeout: cfg.Timeout,
		Remote: &groups.Remote{First: m.firsts[cfg.Self], Local: cfg.Ranks[cfg.Self], Network: (*network)(m), ProcessOf: processOf},
	})
	if err != nil {
		return nil, err
	}
	m.ctx, m.cancel = context.WithCancel(context.Background())
	if cfg.SilenceLimit > 0 {
		m.spawn(m.watchSilence)
	}
	return m, nil
}

// processNumbers holds no part of the mesh, since errors keep what it returns.
func processNumbers(firsts, numbers []int) func(rank int) int {
	return func(rank int) int {
		if process := sort.SearchInts(firsts, rank+1) - 1; process >= 0 && process < len(numbers) {
			return numbers[process]
		}
		return round.Nobody
	}
}

// Group returns the group, in which only this process's ranks can be used.
func (m *Mesh) Group() groups.Group { return m.group }

// Public returns the same group, as programs see it.
func (m *Mesh) Public() *collectives.Group { return m.public }

// Connections counts the connections that are open.
func (m *Mesh) Connections() int {
	n := 0
	for l := range m.eachLink {
		if l.open.Load() != nil {
			n++
		}
	}
	return n
}

func (m *Mesh) size() int { return m.firsts[len(m.cfg.Ranks)] }

// linkTo returns nil for a rank of this process.
func (m *Mesh) linkTo(rank int) *link { return m.links[sort.SearchInts(m.firsts, rank+1)-1] }

func (m *Mesh) linkOf(process int) *link {
	if process < 0 || process >= len(m.links) {
		return nil
	}
	return m.links[process]
}

func (m *Mesh) eachLink(yield func(*link) bool) {
	for _, l := range m.links {
		if l != nil && !yield(l) {
			return
		}
	}
}

// spawn runs f on a goroutine that Close waits for, unless the sockets have closed.
func (m *Mesh) spawn(f func()) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.ctx.Err() != nil {
		return false
	}
	m.goroutines.Go(f)
	return true
}

// after runs f once d has passed, unless stop is called or the sockets close first.
func (m *Mesh) after(d time.Duration, f func()) (stop func()) {
	ctx, stop := context.WithCancel(m.ctx)
	m.spawn(func() {
		defer stop()
		select {
		case <-time.After(d):
			f()
		case <-ctx.Done():
		}
	})
	return stop
}

// Accept takes a connection that a process has dialled.
func (m *Mesh) Accept(process int, c Conn) {
	if l := m.linkOf(process); l != nil {
		l.answer(c)
	} else {
		c.Raw().Close()
	}
}

// Lost fails the rounds that need a process, naming its rank.
func (m *Mesh) Lost(process int, why error) {
	if l := m.linkOf(process); l != nil {
		cause := peerLost(why)
		tell := func() {
			for rank := range l.ranks {
				m.machine.Lost(rank, cause)
			}
		}
		if !l.conclude(cause, tell) { // its goodbye came first
			m.group.Tell(tell)
		}
	}
}

func peerLost(why error) error { return errs.New(kindOfLoss(why), "%v: %v", errs.PeerLost, why) }

// kindOfLoss keeps no other kind of why, since a socket's timeout is not the caller's deadline.
func kindOfLoss(why error) error {
	if errors.Is(why, errs.Blameless) {
		return errs.Blameless
	}
	return errs.PeerLost
}

// Left takes the farewell that a process's Close returned.
func (m *Mesh) Left(process int, farewell []byte) {
	if l := m.linkOf(process); l != nil {
		l.expectGoodbye(farewell)
	}
}

// Unwatched says that nobody will answer Suspect any more. From then on a broken
// connection fails the rounds that need it.
func (m *Mesh) Unwatched() {
	m.unwatched.Store(true)
	for l := range m.eachLink {
		l.giveUpIfBroken()
	}
	m.group.Tell(m.machine.Reawait)
	m.inboxes.wakeAll()
}

// Fence fails every open and later round with cause.
func (m *Mesh) Fence(cause error) { m.group.Tell(func() { m.machine.Fence(cause) }) }

// Close fails what waits with cause and later calls with refusal. It says goodbye
// on each connection, behind the data that is still on its way, and waits for the
// peers to take it: until ctx ends, or its Patience does. Processes with no
// connection are to get the farewell through the membership, afterwards.
func (m *Mesh) Close(ctx context.Context, cause, refusal error) (farewell []byte) {
	m.closeOnce.Do(func() {
		m.closing.Store(true)
		m.poller.sleeping(true)
		m.group.CloseWith(cause, refusal)
		m.farewell = m.machine.Farewell() // the actor has stopped
		goodbye := append(make([]byte, headerBytes), m.farewell...)
		header{kind: goodbyeFrame, length: len(m.farewell)}.put(goodbye)
		var parting []*link
		for l := range m.eachLink {
			if l.sayGoodbye(goodbye) {
				parting = append(parting, l)
			}
		}
		began := spin.Now()
		for _, l := range parting {
			l.awaitEnd(ctx, began)
		}

		m.mu.Lock()
		m.cancel()
		m.mu.Unlock()
		for l := range m.eachLink {
			l.end(net.ErrClosed)
		}
		m.goroutines.Wait()
		m.host.close()
	})
	return m.farewell
}
