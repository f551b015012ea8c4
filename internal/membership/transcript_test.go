package membership

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"
)

// Each case is "run" and then one event a line. Messages are delivered after
// each line, unless it ends with "&". Rewrite the outputs with -rewrite.
func TestTranscripts(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		w := newWorld(t)
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			if d.HasArg("afresh") {
				w = newWorld(t)
				w.rolling, w.events = d.HasArg("rolling"), d.HasArg("events")
			}
			w.log.Reset()
			for line := range strings.Lines(d.Input) {
				line, hold := strings.CutSuffix(strings.TrimSpace(line), "&")
				if w.perform(strings.Fields(line)); !hold {
					w.settle()
				}
			}
			return w.log.String()
		})
	})
}

func (w *world) perform(words []string) {
	verb, name := words[0], words[min(1, len(words)-1)]
	number := func(key string, otherwise int) int {
		for _, word := range words[2:] {
			if text, ok := strings.CutPrefix(word, key+"="); ok {
				otherwise, _ = strconv.Atoi(text)
			}
		}
		return otherwise
	}
	switch verb {
	case "job": // job 3 starts a, b and c
		size, _ := strconv.Atoi(name)
		for rank := range size {
			w.start(string(rune('a'+rank)), Process{Rank: rank, Size: size, Local: 1, MinSize: number("min", 0), Rolling: w.rolling})
		}
		w.settle()
		w.log.Reset()
		return
	case "start", "unreachable":
		p := w.start(name, Process{Rank: number("rank", 0), Size: number("size", 3), Local: number("local", 1), MinSize: number("min", 0), Plaintext: slices.Contains(words, "plaintext"), Rolling: w.rolling != slices.Contains(words, "otherwise")})
		if verb == "unreachable" {
			p.up[0].Kind, p.up[0].Why = Unreachable, "connection refused"
		}
		return
	case "hush": // drops the output so far
		w.log.Reset()
		return
	case "wait":
		d, _ := time.ParseDuration(name)
		w.wait(d)
		return
	}
	p := w.procs[slices.IndexFunc(w.procs, func(p *proc) bool { return p.name == name })]
	switch verb {
	case "kill":
		p.kill()
	case "freeze", "thaw":
		p.frozen = verb == "freeze"
	case "cut", "heal":
		p.cut = verb == "cut"
	case "starve", "recover":
		p.starved = verb == "starve"
	case "read": // a starved process gets to one notice
		p.starved = false
		p.stepDown()
		p.starved = true
	case "slow": // slow b 2s
		p.slow, _ = time.ParseDuration(words[2])
	case "stutter": // stutter b 3 pauses b three times, too briefly to cost it its lease
		times, _ := strconv.Atoi(words[2])
		for range times {
			p.frozen = true
			w.wait(time.Second)
			p.frozen = false
			w.wait(2500 * time.Millisecond)
		}
	case "hangup":
		p.hangUp()
	case "leave":
		p.member.Leave()
	case "regroup":
		p.regroup()
	case "close":
		p.close()
	case "hold":
		p.member.Holds()
		p.held[p.view.Generation] = true
	case "release":
		delete(p.held, number("generation", 1))
		p.releaseUnheld()
	case "drain":
		p.drain()
	case "inquire":
		p.member.Inquire()
	case "suspect":
		p.member.Suspect(w.now, number("generation", p.view.Generation), number("peer", 0), errors.New("EOF"))
	case "decide":
		p.member.Decide(Ballot{Generation: 1, Serial: uint64(number("ballot", 0))}, slices.Contains(words, "commit"))
	default:
		w.t.Fatalf("unknown event %q", verb)
	}
}
