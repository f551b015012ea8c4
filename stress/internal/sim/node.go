package sim

import (
	"errors"
	"sort"
	"time"

	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/membership"
	"github.com/troupe-engine/troupe/internal/rounds/board"
	"github.com/troupe-engine/troupe/internal/rounds/moves"
	"github.com/troupe-engine/troupe/internal/rounds/netround"
	"github.com/troupe-engine/troupe/internal/rounds/round"
	"github.com/troupe-engine/troupe/internal/wiring/seal"
)

// roundTimeout is the group's timeout, for the calls that are under it.
const roundTimeout = 160 * time.Millisecond

var errClosed = errors.New("its own process has closed, or has gone on to regroup")

// A generation is one membership, and the script that its ranks follow.
type generation struct {
	*sim
	view   *membership.View
	size   int
	nodes  []*node
	script *script
	busy   int // nodes whose ranks are not done
}

func (s *sim) beginGeneration(view *membership.View) *generation {
	g := &generation{sim: s, view: view, busy: len(view.Places)}
	for i, place := range view.Places {
		p := s.processes[place.ID-1]
		g.nodes = append(g.nodes, &node{
			generation: g, process: p, Place: place, index: i, excused: s.now < p.troubledUntil,
			links: map[int]*link{}, mapped: map[*node]bool{}, inboxes: map[uint64]*inbox{}, runs: map[*step]*call{},
		})
		g.size += place.Local
	}
	g.script = s.newScript(g.size)
	s.generations = append(s.generations, g)
	if s.hostile && view.Generation < 3 {
		s.planAmbushes(g)
	}
	return g
}

func (g *generation) nodeOf(rank int) *node {
	return g.nodes[sort.Search(len(g.nodes), func(i int) bool { return g.nodes[i].First > rank })-1]
}

// A node is one process's part of a generation. It is its machine's World.
type node struct {
	*generation
	membership.Place
	process *process
	index   int

	machine round.Machine
	net     *netround.Machine // the same, unless it is a round.Table
	root    any
	ticking bool
	started bool
	early   []func()

	links     map[int]*link
	inboxes   map[uint64]*inbox
	unwatched bool
	memory    board.Memory
	mapped    map[*node]bool // has an entry for each whose memory has been asked for

	runs         map[*step]*call
	working      int // ranks that have not finished the script
	open         int // calls that the machine has not finished
	openedScopes int // Runs and Opens that it has not released

	closed     bool
	unfinished bool // its ranks were not done by then
	farewell   []byte
	excused    bool // a fault was injected that may get it lost

	messages, bytes int // sent
}

func (n *node) start() {
	if n.machine == nil {
		cfg := netround.Config{Self: n.index, Limits: n.limits, BoardsFrom: n.boardsFrom}
		for _, place := range n.view.Places {
			cfg.Ranks, cfg.Hosts = append(cfg.Ranks, place.Local), append(cfg.Hosts, place.Host)
		}
		n.net = netround.New(cfg, n)
		n.machine, n.root = n.net, n.net.Root()
	}
	n.working = n.Local
	for i := range n.Local {
		r := &rank{node: n}
		main := r.main
		if n.process.Rolling {
			main = r.serve
		}
		r.coroutine.start(n.process, func() { main(n.First + i) })
	}
	n.process.after(0, func() {
		early := n.early
		n.started, n.early = true, nil
		for _, deliver := range early {
			deliver()
		}
	})
}

// whenStarted holds back what comes before the process has reached the generation.
func (n *node) whenStarted(f func()) {
	if n.started {
		f()
	} else {
		n.early = append(n.early, f)
	}
}

// do gives the machine one event, as the group's actor would.
func (n *node) do(event func()) {
	event()
	if !n.ticking && n.machine.NeedsTick() {
		n.ticking = true
		n.process.after(roundTimeout/round.TicksPerTimeout, func() {
			n.ticking = false
			n.do(n.machine.Tick)
		})
	}
}

func (n *node) rankEnded() {
	if n.working--; n.working > 0 {
		return
	}
	if n.busy--; !n.patient {
		n.process.moveOn()
	} else if n.busy == 0 {
		n.after(20*n.latency, func() { // by then the last message has arrived
			for _, other := range n.nodes {
				other.checkNothingIsLeft()
				if n.whenDone == nil {
					other.process.soon(other.process.moveOn)
					continue
				}
				n.whenDone(other)
				n.running--
			}
		})
	}
}

// close calls then once the machine has let go of every call.
func (n *node) close(then func()) {
	if !n.closed {
		n.closed, n.unfinished = true, n.working > 0
		n.machine.Close(errClosed, errClosed)
		if n.net != nil {
			n.farewell = n.net.Farewell()
			n.eachLink((*link).sayGoodbye)
		}
	}
	n.process.after(n.delay()+n.latency, func() {
		if n.open > 0 || n.openedScopes > 0 || len(n.inboxes) > 0 {
			n.Failf("after Close, process %d has %d calls, %d scopes and %d inboxes open", n.ID, n.open, n.openedScopes, len(n.inboxes))
		}
		then()
	})
}

func (n *node) Finish(c *round.Call, f *round.Failure) { c.Owner.(*call).finish(f) }
func (n *node) Interrupt(holder any, cause error)      { holder.(*call).interrupt(cause) }
func (n *node) Release(any)                            { n.openedScopes-- }

func (*node) FellBehind(int, error) {}
func (*node) Hurry(int)             {}

func (*node) Collective(kind round.Kind) *moves.Collective {
	return collectives.Internal(seal.Key{}).Collective(kind)
}

func (n *node) Admit() error {
	if p := n.process; p.now() >= p.leaseEnd {
		return membership.ErrExpelled
	}
	if latest := len(n.generations); latest > n.view.Generation && !n.process.Rolling {
		n.Failf("process %d starts a round in generation %d, and generation %d has begun", n.ID, n.view.Generation, latest)
	}
	return nil
}

func (n *node) After(d time.Duration, wake func()) (stop func()) {
	n.process.after(d, func() { n.do(wake) }) // a timer can always fire just as it is stopped
	return func() {}
}

func (n *node) Send(m *netround.Message) {
	head, payload := m.Encode(nil, n.wall)
	data, peer := append(head, payload...), n.nodeOf(m.To)
	n.record(m.From, data)
	if n.Log != nil {
		n.log("sent %v", m)
	}
	n.link(peer.index).send(len(data), func() {
		m, rest, err := netround.Decode(data, n.wall)
		if err != nil || len(rest) > 0 {
			n.Failf("decoding a message leaves %d bytes and the error %v", len(rest), err)
			return
		}
		if n.Log != nil {
			n.log("got  %v", m)
		}
		peer.net.Receive(m)
	})
}
