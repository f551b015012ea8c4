package netround

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"

	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/rounds/board"
	"github.com/troupe-engine/troupe/internal/rounds/moves"
	"github.com/troupe-engine/troupe/internal/rounds/round"
	"github.com/troupe-engine/troupe/internal/wiring/seal"
)

// TestTranscripts plays the scripts in testdata.
// Run it with -rewrite to update their output, and read the diff. Random orders
// are the job of the stress binary's simulation. The commands:
//
//	group size=N [each=N]      each process has so many of the ranks, or one
//	KIND NAME rank=N ...       a call arrives; see scriptWorld.call for its arguments
//	deliver [from=N] [to=N]    messages arrive, as do the ones they lead to
//	cut to=N                   messages are lost
//	cancel|cut-off|moved NAME
//	leave rank=N [in=NAME] [cause=TEXT]
//	lose|close rank=N          the others are told at once
//	timers                     all of them fire
//	snapshot rank=N
//
// An open may be left at once, and may find that the process of rank unread=N does not read.
// The argument quiet hides the messages that are sent, and silent the calls that succeed.
func TestTranscripts(t *testing.T) {
	datadriven.Walk(t, "testdata/transcripts", func(t *testing.T, path string) {
		c := new(scriptWorld)
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			c.t, c.line, c.output = t, d, nil
			c.do()
			return strings.Join(slices.Compact(c.output), "")
		})
	})
}

// A scriptWorld is the World of every machine in a group, and follows a script.
type scriptWorld struct {
	t      testing.TB
	line   *datadriven.TestData
	output []string

	machines []*Machine // by rank
	calls    map[string]*round.Call
	jobs     map[*round.Call]*moves.Job
	inFlight []*Message
	sent     [][]byte
	timers   []func()
}

func (c *scriptWorld) say(format string, args ...any) {
	c.output = append(c.output, fmt.Sprintf(format+"\n", args...))
}

func (c *scriptWorld) sayUnlessSilent(format string, args ...any) {
	if !c.line.HasArg("silent") {
		c.say(format, args...)
	}
}

func argument[T any](c *scriptWorld, key string, otherwise T) T {
	c.line.MaybeScanArgs(c.t, key, &otherwise)
	return otherwise
}

func (c *scriptWorld) form(size, each int) {
	c.machines, c.inFlight, c.timers = nil, nil, nil
	c.calls, c.jobs = map[string]*round.Call{}, map[*round.Call]*moves.Job{}
	for process := range size / each {
		m := New(Config{Ranks: slices.Repeat([]int{each}, size/each), Self: process, Limits: round.Limits{Scopes: 8, Abandoned: 2, Unattended: 4, Remembered: 2}}, c)
		c.machines = append(c.machines, slices.Repeat([]*Machine{m}, each)...)
	}
}

func (c *scriptWorld) named() (*Machine, *round.Call) {
	call := c.calls[c.line.CmdArgs[0].Key]
	return c.machines[call.Rank], call
}

func (c *scriptWorld) scope(rank int) any {
	if name := argument(c, "in", ""); name != "" {
		return c.calls[name].NewScope
	}
	return c.machines[rank].Root()
}

func (c *scriptWorld) do() {
	switch rank := argument(c, "rank", 0); c.line.Cmd {
	case "group":
		c.form(argument(c, "size", 0), argument(c, "each", 1))
	case "deliver":
		c.deliver(argument(c, "from", -1), argument(c, "to", -1))
	case "cut":
		c.inFlight = slices.DeleteFunc(c.inFlight, func(m *Message) bool { return m.To == argument(c, "to", -1) })
	case "cancel":
		m, call := c.named()
		m.Cancel(call, context.Canceled)
	case "cut-off":
		m, call := c.named()
		m.CutOff(call)
	case "moved":
		m, call := c.named()
		m.Moved(c.jobs[call], nil)
	case "leave":
		var cause error
		if text := argument(c, "cause", ""); text != "" {
			cause = errors.New(text)
		}
		c.machines[rank].Leave(c.scope(rank), rank, cause)
	case "lose", "close":
		c.remove(rank)
	case "timers":
		timers := c.timers
		c.timers = nil
		for _, wake := range timers {
			wake()
		}
	case "snapshot":
		state := c.machines[rank].Snapshot()
		for _, r := range state.Rounds {
			c.say("%v", r)
		}
		c.say("%d scopes, %d keys, %d rounds ahead", state.Scopes, state.Keys, state.Ahead)
	default:
		for i := range argument(c, "times", 1) {
			call := c.call(rank, i)
			if c.machines[rank].Arrive(call); c.line.HasArg("left") {
				c.machines[rank].Leave(call.NewScope, rank, errors.New("at once"))
				c.deliver(-1, -1)
			}
		}
	}
}

func (c *scriptWorld) remove(rank int) {
	if c.line.Cmd == "close" {
		c.machines[rank].Close(errors.New("closing"), errors.New("closed"))
		c.deliver(rank, -1)
	}
	for other, m := range c.machines {
		switch {
		case other == rank:
		case c.line.Cmd == "close":
			m.Left(rank, 1, c.machines[rank].Farewell())
		default:
			m.Lost(rank, round.ErrPeerLost)
		}
	}
}

var scriptKinds = map[string]round.Kind{
	"barrier": round.Barrier, "all-reduce": round.AllReduce, "gather": round.Gather, "skip": round.Skip,
	"resync": round.Resync, "open": round.Open, "accept": round.Accept, "split": round.Split,
}

// call brings len elements, which are the rank's number plus one.
func (c *scriptWorld) call(rank, repeat int) *round.Call {
	kind, known := scriptKinds[c.line.Cmd]
	if !known {
		c.line.Fatalf(c.t, "unknown command %q", c.line.Cmd)
	}
	name := c.line.CmdArgs[0].Key
	call := &round.Call{
		Desc:  round.Desc{Kind: kind, Quorum: argument(c, "quorum", 0), Atomic: c.line.HasArg("atomic")},
		Scope: c.scope(rank), Rank: rank, From: argument(c, "from", 0), Key: argument(c, "key", ""), Owner: name, Holder: name,
	}
	if c.line.HasArg("invalid") {
		call.Invalid = errors.New("a bad argument")
	}
	if c.line.HasArg("keys") {
		call.Key = fmt.Sprint(repeat)
	}
	switch length := argument(c, "len", 1); kind {
	case round.Skip:
		call.Withdrawn = errors.New("skipped")
	case round.AllReduce:
		call.Op, call.Len, call.Dst = elem.Sum, length, elem.Alloc(4*length)
		fallthrough
	case round.Gather:
		call.Elem, call.Src = elem.Int32, elem.Bytes(slices.Repeat([]int32{int32(rank) + 1}, length))
	}
	c.calls[name] = call
	return call
}

func (c *scriptWorld) deliver(from, to int) {
	for {
		i := slices.IndexFunc(c.inFlight, func(m *Message) bool { return (from < 0 || m.From == from) && (to < 0 || m.To == to) })
		if i < 0 {
			return
		}
		m := c.inFlight[i]
		c.inFlight = slices.Delete(c.inFlight, i, i+1)
		c.machines[m.To].Receive(m)
	}
}

func (c *scriptWorld) Send(m *Message) {
	head, payload := m.Encode(nil, time.Now)
	data := append(head, payload...)
	arrived, rest, err := Decode(data, time.Now)
	if err != nil || len(rest) > 0 || arrived.String() != m.String() {
		c.t.Fatalf("%v decodes as %v, with %d bytes left and the error %v", m, arrived, len(rest), err)
	}
	c.inFlight, c.sent = append(c.inFlight, arrived), append(c.sent, data)
	if !c.line.HasArg("quiet") {
		c.say("  %v", m)
	}
}

func (c *scriptWorld) Finish(call *round.Call, f *round.Failure) {
	switch {
	case c.line.HasArg("silent") && f == nil:
	case f != nil:
		c.say("%s: %v (rank %d, missing %v)", call.Owner, f.Cause, f.Rank, f.Missing)
	case call.Kind == round.AllReduce && c.jobs[call] == nil:
		c.say("%s: ok %v", call.Owner, elem.Slice[int32](call.Dst))
	case call.Contributors != nil:
		c.say("%s: ok, contributors %v", call.Owner, call.Contributors)
	default:
		c.say("%s: ok", call.Owner)
	}
}

func (c *scriptWorld) Move(job *moves.Job) {
	c.jobs[job.Call] = job
	c.say("%s moves its data", job.Call.Owner)
}

func (*scriptWorld) Collective(kind round.Kind) *moves.Collective {
	return collectives.Internal(seal.Key{}).Collective(kind)
}

func (c *scriptWorld) After(_ time.Duration, wake func()) func() {
	c.timers = append(c.timers, wake)
	return func() {}
}

func (c *scriptWorld) Interrupt(name any, cause error) {
	c.sayUnlessSilent("interrupt %s: %v", name, cause)
}
func (c *scriptWorld) Release(name any)             { c.sayUnlessSilent("release %s", name) }
func (c *scriptWorld) FellBehind(rank int, _ error) { c.say("rank %d fell behind", rank) }
func (c *scriptWorld) Halt(uint64)                  { c.say("halt") }
func (c *scriptWorld) Segment([]int) int            { return moves.SegmentBytes }
func (c *scriptWorld) Expect(uint64)                {}
func (c *scriptWorld) Forget(uint64)                {}
func (c *scriptWorld) Hurry(int)                    {}
func (c *scriptWorld) Await(int)                    {}

func (c *scriptWorld) Admit() error {
	if c.line.HasArg("lapsed") {
		return errors.New("its lease has lapsed")
	}
	return nil
}

func (c *scriptWorld) Backlog(rank int) int {
	if rank == argument(c, "unread", -1) {
		return maxBacklog + 1
	}
	return 0
}

func (*scriptWorld) Boards(int) board.Memory { return board.Memory{} }

func (c *scriptWorld) Pass(*moves.Collective, []*round.Call, *round.Call) {
	c.t.Fatal("no script has a round within one process")
}
