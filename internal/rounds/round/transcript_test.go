package round

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/datadriven"

	"github.com/troupe-engine/troupe/internal/numeric/elem"
)

// TestTranscripts plays the scripts in testdata. Run it with -rewrite to update
// their output, and read the diff. The commands:
//
//	group size=N [limit=N]   a new table and scope, with small Limits
//	KIND NAME rank=N ...     a call arrives; see script.call for its arguments
//	cancel|deadline|cut-off NAME
//	leave|abort rank=N [in=NAME] [cause=TEXT]
//	tick [times=N]
//	close
//	held                     what the table and the first scope keep in memory
//
// in=NAME is the scope that call NAME was admitted to.
func TestTranscripts(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		var s script
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			s.output = nil
			s.do(arguments{t, d})
			return s.report()
		})
	})
}

type script struct {
	table  *Table
	root   *Scope
	calls  map[string]*Call
	output []string
}

type arguments struct {
	t *testing.T
	*datadriven.TestData
}

func (a arguments) number(key string, otherwise int) int {
	a.MaybeScanArgs(a.t, key, &otherwise)
	return otherwise
}

func (a arguments) text(key string) (value string) {
	a.MaybeScanArgs(a.t, key, &value)
	return value
}

func (a arguments) cause(key string) error {
	if !a.HasArg(key) {
		return nil
	}
	return errors.New(a.text(key))
}

func (a arguments) name() string { return a.CmdArgs[0].Key }

func (s *script) do(a arguments) {
	switch a.Cmd {
	case "group":
		*s = script{table: NewTable(s, Limits{Scopes: a.number("limit", 8), Abandoned: 2, Unattended: 4, Remembered: 2}), root: NewScope(a.number("size", 0)), calls: map[string]*Call{}}
	case "cancel":
		s.table.Cancel(s.calls[a.name()], context.Canceled)
	case "deadline":
		s.table.Cancel(s.calls[a.name()], context.DeadlineExceeded)
	case "cut-off":
		s.table.CutOff(s.calls[a.name()])
	case "leave":
		s.table.Leave(s.scope(a), a.number("rank", 0), a.cause("cause"))
	case "abort":
		s.say("returns %s", describe(s.table.Abort(s.scope(a), a.number("rank", Nobody), a.cause("cause"))))
	case "tick":
		for range a.number("times", 1) {
			s.table.Tick()
		}
		s.say("needs a tick: %v", s.table.NeedsTick())
	case "close":
		s.table.Close(errors.New("closing"), errors.New("closed"))
	case "held":
		s.say("%v", held(s.table, s.root))
	default:
		for range a.number("times", 1) {
			s.table.Arrive(s.call(a))
		}
	}
}

func (s *script) scope(a arguments) any {
	if !a.HasArg("in") {
		return s.root
	}
	return s.calls[a.text("in")].NewScope
}

var scriptKinds = map[string]Kind{
	"skip": Skip, "barrier": Barrier, "sum": AllReduce, "reduce-scatter": ReduceScatter, "gather": Gather,
	"send": Transfer, "receive": Transfer, "split": Split, "resync": Resync, "run": Run, "open": Open, "accept": Accept,
}

func (s *script) call(a arguments) *Call {
	kind, known := scriptKinds[a.Cmd]
	if !known {
		a.Fatalf(a.t, "unknown command %q", a.Cmd)
	}
	c := &Call{
		Desc:  Desc{Kind: kind, Len: a.number("len", 1), Root: a.number("root", 0), Quorum: a.number("quorum", 0)},
		Scope: s.scope(a), Rank: a.number("rank", 0), Key: a.text("key"), Owner: a.name(), Holder: a.name(),
		Part: a.number("part", a.number("colour", 0)), At: a.number("at", a.number("order", Apart)),
		Blocking: a.HasArg("blocking"), Timed: a.HasArg("timed"), Invalid: a.cause("invalid"), Withdrawn: a.cause("withdrawn"),
	}
	c.From, c.To = a.number("from", c.Rank), a.number("to", c.Rank)
	c.Stepped, c.Step = a.HasArg("step"), int64(a.number("step", 0))
	a.MaybeScanArgs(a.t, "among", &c.Among)
	c.Payload = []byte(a.text("payload"))
	if kind.Reduces() {
		c.Elem, c.Op = elem.Float32, elem.Sum
	}
	if a.Cmd == "receive" {
		c.Part = ReceiverSeat
	}
	s.calls[a.name()] = c
	return c
}

func (s *script) say(format string, args ...any) {
	s.output = append(s.output, fmt.Sprintf(format, args...))
}

// report gives the output, with each run of equal lines as one.
func (s *script) report() string {
	var b strings.Builder
	for rest := s.output; len(rest) > 0; {
		n := slices.IndexFunc(rest, func(line string) bool { return line != rest[0] })
		if n < 0 {
			n = len(rest)
		}
		if n > 1 {
			fmt.Fprintf(&b, "%d times ", n)
		}
		fmt.Fprintln(&b, rest[0])
		rest = rest[n:]
	}
	return b.String()
}

func describe(f *Failure) string {
	if f == nil {
		return "ok"
	}
	return fmt.Sprintf("%v (rank %d, missing %v)", f.Cause, f.Rank, f.Missing)
}

func (s *script) Finish(c *Call, f *Failure) {
	if c.NewScope != nil && len(c.Payload) > 0 {
		s.say("%s: admitted with payload %q", c.Owner, c.Payload)
		return
	}
	s.say("%s: %s", c.Owner, describe(f))
}

func (s *script) Commit(calls []*Call, _ *Call) {
	line := "commit"
	for _, c := range calls {
		line += fmt.Sprint(" ", c.Owner)
		if c.NewScope != nil {
			line += fmt.Sprintf("(%d of %d)", c.NewRank, c.NewSize)
		}
	}
	if ranks := calls[0].Contributors; ranks != nil {
		line += fmt.Sprint(", contributors ", ranks)
	}
	s.say("%s", line)
}

func (s *script) Interrupt(name any, cause error) { s.say("interrupt %s: %v", name, cause) }
func (s *script) FellBehind(rank int, _ error)    { s.say("rank %d fell behind", rank) }
func (s *script) Release(name any)                { s.say("release %s", name) }
