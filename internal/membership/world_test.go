package membership

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.Cleanup(testenv.Exit)) }

const (
	limit  = 10 * time.Second
	hostID = ID(1)
)

// A world is a keeper, its members and the links between them, on one thread.
// It checks the promises as it goes.
type world struct {
	t        testing.TB
	now      time.Duration
	keeper   *Keeper
	procs    []*proc
	views    map[int]string
	verdicts map[Ballot]bool
	log      strings.Builder
	rolling  bool
	events   bool // departures and refusals are logged
}

type proc struct {
	*world
	name   string
	self   Process
	member *Member
	up     []Request
	down   []Notice

	frozen, cut, dead bool
	starved           bool          // it ticks, and reads nothing
	slow              time.Duration // it runs only this often, and reads nothing
	queuedTicks       int
	view              *View
	lease             time.Duration
	stopped           bool // its generation's rounds are fenced or closed
	ended             error

	open             map[int]*View // in a rolling job
	held, superseded map[int]bool
	drained          bool
}

func newWorld(t testing.TB) *world {
	return &world{t: t, views: map[int]string{}, verdicts: map[Ballot]bool{}}
}

// start makes the first process the host.
func (w *world) start(name string, self Process) *proc {
	self.ID, self.Addr, self.Limit = ID(len(w.procs)+1), name, limit
	p := &proc{world: w, name: name, self: self, open: map[int]*View{}, held: map[int]bool{}, superseded: map[int]bool{}}
	terms := Terms{Lease: LeaseTerm(limit), Hosted: true, Keeper: "process 0"}
	if self.ID == hostID {
		terms.Lease, w.keeper = Forever, NewKeeper(w.now, self)
	}
	w.procs = append(w.procs, p)
	w.keeper.Connect(w.now, self.ID)
	p.member = NewMember(w.now, self, terms, p)
	return p
}

func throughJSON[T any](t testing.TB, v T) (decoded T) {
	data, err := json.Marshal(v)
	if err = errors.Join(err, json.Unmarshal(data, &decoded)); err != nil {
		t.Fatal(err)
	}
	return decoded
}

func (w *world) post(notices []Notice) {
	for _, n := range notices {
		p := w.procs[n.To-1]
		p.down = append(p.down, throughJSON(w.t, n))
	}
}

func (p *proc) runs() bool { return !p.frozen && !p.dead }

func (p *proc) stepUp() bool {
	if len(p.up) == 0 || p.cut || !p.procs[0].runs() {
		return false
	}
	q := p.up[0]
	p.up = p.up[1:]
	p.post(p.keeper.Receive(p.now, p.self.ID, q))
	return true
}

func (p *proc) stepDown() bool {
	if len(p.down) == 0 || p.cut || p.starved || p.slow > 0 || !p.runs() {
		return false
	}
	n := p.down[0]
	p.down = p.down[1:]
	p.member.Receive(p.now, n)
	p.releaseUnheld()
	return true
}

func (w *world) settle() {
	for moved := true; moved; {
		moved = false
		for _, p := range w.procs {
			for p.stepUp() || p.stepDown() {
				moved = true
			}
		}
	}
}

func (w *world) tick() {
	w.now += TickEvery(limit)
	if w.procs[0].runs() {
		w.post(w.keeper.Tick(w.now))
	}
	for _, p := range w.procs {
		if !p.runs() {
			continue
		}
		if p.queuedTicks++; p.slow > 0 && w.now%p.slow != 0 {
			continue
		}
		for ; p.queuedTicks > 0; p.queuedTicks-- {
			if p.starved {
				p.member.Starved()
			}
			p.member.Tick(w.now)
		}
	}
}

func (w *world) wait(d time.Duration) {
	for end := w.now + d; w.now < end; w.settle() {
		w.tick()
	}
}

// hangUp is the keeper seeing p's link end.
func (p *proc) hangUp() {
	p.cut = true
	notices, _ := p.keeper.Broken(p.now, p.self.ID)
	p.post(notices)
}

func (p *proc) kill() {
	p.dead = true
	if p.self.ID != hostID {
		p.hangUp()
		p.post(p.keeper.Stopped(p.self.ID))
		return
	}
	for _, other := range p.procs {
		if other.runs() {
			other.member.Broken(p.now, errors.New("EOF"))
		}
	}
}

func (p *proc) regroup() {
	p.stopped = true
	p.member.Leave()
	p.member.Ready([]byte("from " + p.name))
}

func (p *proc) close() {
	p.stopped = true
	p.member.Close()
	farewells := map[int][]byte{}
	for _, part := range p.member.open {
		farewells[part.view.Generation] = []byte("from " + p.name)
	}
	p.member.Goodbye(farewells, errors.New("closed"))
}

func (p *proc) say(format string, args ...any) {
	fmt.Fprintf(&p.log, "%v %s: %s\n", p.now, p.name, fmt.Sprintf(format, args...))
}

func (p *proc) Send(q Request)                { p.up = append(p.up, throughJSON(p.t, q)) }
func (p *proc) Lease(until time.Duration)     { p.lease = until }
func (p *proc) Newcomers(count int)           { p.say("newcomers: %d", count) }
func (p *proc) Unwatched()                    { p.say("unwatched") }
func (p *proc) Status(awaited string, _ bool) { p.say("waits for %s", awaited) }
func (p *proc) Fence(cause error)             { p.stopped = true; p.say("fenced") }
func (p *proc) End(cause error)               { p.ended = cause; p.say("ends: %v", cause) }

func (p *proc) Lost(generation, peer int, why error) {
	p.say("lost %d%s: %v", peer, p.in(generation), why)
	if errors.Is(why, errs.Blameless) {
		p.say("blames nobody")
	}
}

func (p *proc) Left(generation, peer int, with []byte) {
	p.say("left %d%s with %q", peer, p.in(generation), with)
}

func (p *proc) Departed(who Place, why error) {
	if p.events {
		p.say("departed %s: %v", who.Addr, why)
	}
}

func (p *proc) Rejected(why error) {
	if p.events {
		p.say("rejected: %v", why)
	}
}

func (p *proc) Begin(view *View, self int) {
	var places []string
	for _, place := range view.Places {
		places = append(places, fmt.Sprintf("%s=%d", place.Addr, place.First))
		if place.Was >= 0 {
			places[len(places)-1] += fmt.Sprintf("(was %d)", place.Was)
		}
	}
	text := fmt.Sprint(places)
	p.view, p.stopped = view, false
	p.say("generation %d: %s", view.Generation, text)
	if other, seen := p.views[view.Generation]; seen && other != text {
		p.t.Fatalf("generation %d is also %s\n%s", view.Generation, other, &p.log)
	}
	p.views[view.Generation] = text
	if p.self.Rolling {
		p.keepOpen(view)
		return
	}
	for _, other := range p.procs {
		if other.view != nil && other.view.Generation < view.Generation && !other.dead && !other.stopped && p.now < other.lease {
			p.t.Fatalf("%s may still start rounds in generation %d\n%s", other.name, other.view.Generation, &p.log)
		}
	}
}

func (p *proc) Decided(b Ballot, commit bool, err error) {
	if err != nil {
		p.say("ballot %d: %v", b.Serial, err)
		return
	}
	p.say("ballot %d: %t", b.Serial, commit)
	if other, seen := p.verdicts[b]; seen && other != commit {
		p.t.Fatalf("%v has two verdicts\n%s", b, &p.log)
	}
	p.verdicts[b] = commit
}
