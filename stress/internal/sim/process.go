package sim

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/troupe-engine/troupe/internal/membership"
)

var errHangup = errors.New("the connection was reset")

// A process takes part in each generation, then regroups or closes. It is the
// membership.Effects of its member.
type process struct {
	membership.Process
	sim      *sim
	epoch    time.Duration // what its clock read when the simulation began
	member   *membership.Member
	keeper   *membership.Keeper // only the first process has one
	up, down wire               // to and from the keeper
	node     *node              // of its latest generation

	leaseEnd time.Duration
	asks     map[membership.Ballot][]func(commit bool, err error)
	ended    error // why no generation will follow

	closing, stopped bool
	frozen           int
	held             []func() // what came while it was frozen
	thawsAt, healsAt time.Duration
	// troubledUntil is how long an injected fault excuses its being lost.
	troubledUntil time.Duration
}

func (s *sim) host() *process { return s.processes[0] }

func (s *sim) addProcess(rank, size, local int) *process {
	id := len(s.processes) + 1
	p := &process{sim: s, epoch: s.upTo(time.Hour), asks: map[membership.Ballot][]func(bool, error){}}
	p.Process = membership.Process{ID: membership.ID(id), Rank: rank, Size: size, Local: local, Addr: fmt.Sprint("process ", id), Limit: heartbeatLimit, Host: s.hostOf(rank)}
	s.processes = append(s.processes, p)
	s.running++
	return p
}

// found starts a job whose processes hold these many ranks.
func (s *sim) found(locals []int) {
	for rank, local := range locals {
		s.addProcess(rank, len(locals), local).join()
	}
}

func (p *process) join() {
	host := p.sim.host()
	terms := membership.Terms{Lease: membership.LeaseTerm(p.Limit), Hosted: true, Keeper: "process 0"}
	if p == host {
		p.keeper, terms.Lease = membership.NewKeeper(p.now(), p.Process), membership.Forever
	}
	p.up, p.down = wire{from: p, to: host}, wire{from: host, to: p}
	p.up.carry(func() { host.keeper.Connect(host.now(), p.ID) })
	var effects membership.Effects = p
	if v := p.sim.rollingJob; v != nil {
		effects = v.add(p)
	}
	p.member = membership.NewMember(p.now(), p.Process, terms, effects)
	p.after(p.sim.upTo(membership.TickEvery(p.Limit)), p.tick)
}

func (p *process) now() time.Duration { return p.epoch + p.sim.now }

// run runs f in the process: never if it has stopped, and later if it is frozen.
func (p *process) run(f func()) {
	switch {
	case p.stopped:
	case p.frozen > 0:
		p.held = append(p.held, f)
	default:
		f()
	}
}

func (p *process) after(d time.Duration, f func()) { p.sim.after(d, func() { p.run(f) }) }

// soon stands for a goroutine's wait for a core.
func (p *process) soon(f func()) {
	var d time.Duration
	if s := p.sim; !s.lockstep && s.OneIn(2) {
		d = s.upTo(s.latency / 2)
	}
	p.after(d, f)
}

func (p *process) tick() {
	p.member.Tick(p.now())
	if p.keeper != nil {
		p.tell(p.keeper.Tick(p.now()))
	}
	p.after(membership.TickEvery(p.Limit), p.tick)
}

// recoded returns v as it arrives, having crossed a process.
func recoded[T any](s *sim, v T) (arrived T) {
	if s.lockstep { // a view for each of a thousand processes would take seconds
		return v
	}
	data, err := json.Marshal(v)
	s.OK(errors.Join(err, json.Unmarshal(data, &arrived)), "recoding a membership message")
	s.record(0, data)
	s.log("%s", data)
	return arrived
}

func (p *process) tell(notices []membership.Notice) {
	for _, n := range notices {
		to := p.sim.processes[n.To-1]
		if n.Kind != membership.Renewed {
			p.sim.log("the keeper tells process %d:", to.ID)
			n = recoded(p.sim, n)
		}
		// A newcomer can hear of its generation before anyone has heard of the one before.
		if p.Rolling && n.Kind == membership.Begun && n.View.Generation > len(p.sim.generations) {
			p.sim.beginGeneration(n.View)
		}
		to.down.carry(func() { to.member.Receive(to.now(), n) })
	}
}

func (p *process) Send(q membership.Request) {
	host := p.sim.host()
	if q.Kind != membership.Beat {
		p.sim.log("process %d asks:", p.ID)
		q = recoded(p.sim, q)
	}
	p.up.carry(func() { host.tell(host.keeper.Receive(host.now(), p.ID, q)) })
}

func (p *process) Lease(until time.Duration)        { p.leaseEnd = until }
func (p *process) Departed(membership.Place, error) {}
func (p *process) Rejected(error)                   {}
func (p *process) Superseded(int)                   {}
func (p *process) Overdue(int)                      {}
func (p *process) Retire(int)                       {}
func (p *process) Drained()                         {}
func (p *process) Newcomers(int)                    {}
func (p *process) Status(string, bool)              {}

func (p *process) Begin(view *membership.View, self int) {
	s := p.sim
	if view.Generation > len(s.generations) {
		s.beginGeneration(view)
	}
	g := s.generations[view.Generation-1]
	if !reflect.DeepEqual(view, g.view) {
		s.Failf("two processes have different views of one generation: %v and %v", view, g.view)
		return
	}
	was := -1
	if p.node != nil {
		was = p.node.First
	}
	if place := view.Places[self]; place.Was != was || place.Local != p.Local {
		s.Failf("process %d had rank %d, and is now placed as %#v", p.ID, was, place)
	}
	p.node = g.nodes[self]
	p.node.start()
}

// inNode passes on news as a message to the group's actor.
func (p *process) inNode(f func(n *node)) {
	n := p.node
	p.after(0, func() { n.do(func() { f(n) }) })
}

func (p *process) Lost(_, peer int, why error) { p.inNode(func(n *node) { n.link(peer).lost(why) }) }
func (p *process) Left(_, peer int, farewell []byte) {
	p.inNode(func(n *node) { n.link(peer).expectGoodbye(farewell) })
}
func (p *process) Unwatched() { p.inNode((*node).goUnwatched) }

// Fence acts at once, since the lease is lifted right after it.
func (p *process) Fence(cause error) { p.node.do(func() { p.node.net.Fence(cause) }) }

func (p *process) Decided(b membership.Ballot, commit bool, err error) {
	for _, answer := range p.asks[b] {
		answer(commit, err)
	}
	delete(p.asks, b)
}

func (p *process) End(cause error) {
	if p.noteEnd(cause); p.node == nil || p.node.closed {
		p.soon(p.close)
	}
}

func (p *process) noteEnd(cause error) {
	s, host := p.sim, p.sim.host()
	p.ended = cause
	s.note("process %d is out: %v", p.ID, cause)
	if !p.closing && !host.closing && s.now > max(p.troubledUntil, host.troubledUntil) {
		s.Failf("process %d was put out of the job with no fault injected: %v", p.ID, cause)
	}
}

// moveOn ends the process's part in its generation.
func (p *process) moveOn() {
	n := p.node
	switch {
	case n.closed:
	case p.ended != nil || n.view.Generation >= p.sim.lastGeneration:
		p.close()
	default:
		p.sim.note("process %d regroups", p.ID)
		p.member.Leave()
		n.close(func() { p.member.Ready(n.farewell) })
	}
}

func (p *process) close() {
	if p.closing {
		return
	}
	p.closing = true
	p.sim.note("process %d closes", p.ID)
	if p.member == nil {
		p.node.close(p.stop)
		return
	}
	p.member.Close()
	leave := func() {
		farewells := map[int][]byte{}
		if p.node != nil {
			farewells[p.node.view.Generation] = p.node.farewell
		}
		p.sayGoodbye(farewells)
	}
	if p.node == nil || p.node.closed {
		p.troubledUntil = horizon // a generation may have begun with it in it
		p.excuse()
	}
	if p.node == nil {
		leave()
	} else {
		p.node.close(leave)
	}
}

func (p *process) sayGoodbye(farewells map[int][]byte) {
	p.member.Goodbye(farewells, errClosed)
	p.up.carry(func() { p.sim.after(p.sim.delay(), p.stop) })
	p.after(time.Second, p.stop) // if the keeper does not hear
}

// stop ends the process. What it has sent still arrives, and then the hangups.
func (p *process) stop() {
	if p.stopped {
		return
	}
	s := p.sim
	p.stopped = true
	s.running--
	if p.member == nil {
		return
	}
	for _, n := range p.nodes() {
		if n.machine == nil { // it never reached that generation
			n.eachLink((*link).sever)
		}
	}
	if p != s.host() {
		p.hangUp(&p.up, p.tellKeeperBroken)
		return
	}
	for _, guest := range s.processes[1:] {
		p.hangUp(&guest.down, guest.loseKeeper)
	}
}

// nodes lists its part in each generation.
func (p *process) nodes() (nodes []*node) {
	for _, g := range p.sim.generations {
		for _, n := range g.nodes {
			if n.process == p {
				nodes = append(nodes, n)
			}
		}
	}
	return nodes
}

// hangUp has the far end of a wire notice that it has ended, cut or not.
func (p *process) hangUp(w *wire, notice func()) {
	reset := *w
	reset.cut = false
	reset.carry(notice)
}

func (p *process) loseKeeper() { p.member.Broken(p.now(), errHangup) }

func (p *process) tellKeeperBroken() {
	s, host := p.sim, p.sim.host()
	notices, leased := host.keeper.Broken(host.now(), p.ID)
	host.tell(notices)
	if leased && p.stopped && !s.OneIn(4) { // otherwise its machine does not answer the probe
		host.after(s.delay(), func() { host.tell(host.keeper.Stopped(p.ID)) })
	}
}
