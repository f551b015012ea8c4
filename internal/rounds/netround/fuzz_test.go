package netround

import (
	"errors"
	"os"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"

	"github.com/troupe-engine/troupe/internal/rounds/round"
)

// busyGroup leaves rank 0 waiting in a call of each sort.
var busyGroup = []string{
	"group size=4",
	"all-reduce a rank=0 len=2", "all-reduce b rank=0 key=atomic atomic", "gather c rank=0 key=all",
	"gather d rank=0 key=quorum quorum=2", "split e rank=0 key=split", "accept f rank=0 from=1", "resync g rank=0",
	"barrier h rank=0 key=cancelled", "cancel h", "open i rank=0", "barrier j rank=0 in=i",
}

func play(t testing.TB, lines ...string) *scriptWorld {
	c := &scriptWorld{t: t}
	for _, line := range lines {
		cmd, args, err := datadriven.ParseLine(line)
		if err != nil {
			t.Fatal(err)
		}
		c.line = &datadriven.TestData{Cmd: cmd, CmdArgs: args}
		c.do()
	}
	return c
}

// FuzzReceive gives a busy machine any bytes, as messages and as a farewell. It
// must not panic, and Close must still end every call.
func FuzzReceive(f *testing.F) {
	for _, rest := range [][]string{
		{"all-reduce x rank=1 len=2", "all-reduce x rank=2 len=2", "all-reduce x rank=3 len=2", "deliver"},
		{"all-reduce x rank=1 key=atomic atomic", "all-reduce x rank=2 key=atomic atomic", "all-reduce x rank=3 key=atomic atomic", "deliver"},
		{"gather x rank=1 key=all", "gather x rank=2 key=all", "gather x rank=3 key=all", "deliver"},
		{"split x rank=1 key=split", "split x rank=2 key=split", "split x rank=3 key=split", "deliver"},
		{"resync x rank=1", "resync x rank=2", "resync x rank=3", "deliver", "barrier x rank=1"},
		{"gather x rank=1 key=quorum quorum=2", "cancel x", "skip x rank=2 key=quorum", "deliver"},
		{"open x rank=1", "cancel x", "leave rank=1", "barrier x rank=2 key=all", "deliver"},
	} {
		var stream []byte
		for _, data := range play(f, append(busyGroup, rest...)...).sent {
			if m, _, _ := Decode(data, time.Now); m.To == 0 {
				stream = append(stream, data...)
			}
		}
		f.Add(stream, false)
		f.Add(stream, true)
	}
	f.Fuzz(func(t *testing.T, data []byte, farewell bool) {
		c := play(t, busyGroup...)
		m := c.machines[0]
		if farewell {
			m.Left(1, 1, data)
		}
		for len(data) > 0 && !farewell {
			msg, rest, err := Decode(data, time.Now)
			if err != nil {
				break
			}
			if data = rest; msg.From > 0 && msg.From < m.size { // the connection checks this much
				m.Receive(msg)
			}
		}
		m.Snapshot()
		m.Close(errors.New("closing"), os.ErrClosed)
		for _, call := range c.calls {
			if job := c.jobs[call]; job != nil {
				m.Moved(job, round.ErrPeerLost)
			}
		}
		if open := m.Snapshot().Rounds; len(open) > 0 {
			t.Errorf("still open after Close: %v", open)
		}
	})
}
