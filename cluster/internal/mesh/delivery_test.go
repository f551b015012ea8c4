package mesh

import (
	"context"
	"errors"
	"io"
	"runtime"
	"testing"
	"time"

	"github.com/troupe-engine/troupe/cluster/internal/channel"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/testkit/ranktest"
)

func TestCloseIsPatientOnlyWhileDataIsOwedOrArriving(t *testing.T) {
	var d delivery
	expect := func(state string, want time.Duration) {
		t.Helper()
		if got := d.giveUpAt(100, Patience{Owed: 10, Other: 1}); got != want {
			t.Errorf("%s: Close gives up at %d, want %d", state, got, want)
		}
	}
	d.sent.Add(500)
	expect("the data is of a round that has not succeeded", 101)
	d.owe()
	d.confirm(200, 50)
	expect("some is owed", 110)
	d.confirm(200, 105)
	expect("a chunk is arriving", 115)
	d.sent.Add(500)
	d.confirm(500, 112)
	expect("all that was owed has arrived", 113)
}

func broadcastBytes(n int) func(context.Context, *collectives.Rank) error {
	return func(ctx context.Context, r *collectives.Rank) error {
		return collectives.Broadcast(ctx, r, make([]byte, n), 0)
	}
}

func TestReceiptsConfirmAllOfARoundsData(t *testing.T) {
	eachChannel(t, func(t *testing.T, kind channel.Kind) {
		const bytes = 3<<20 + 5
		j := newJob(t, kind, spread(2, 1), ranktest.Options{})
		j.each(t, func(r *collectives.Rank) error { return broadcastBytes(bytes)(t.Context(), r) })
		d := &j.meshes[0].links[1].delivery
		if owed := d.owed.Load(); owed != bytes {
			t.Fatalf("%d bytes are owed, want %d", owed, bytes)
		}
		for d.confirmed.Load() != bytes {
			runtime.Gosched()
		}
	})
}

func TestCloseStopsWaitingForAReceiverThatIsStuck(t *testing.T) {
	for _, reason := range []string{"patience", "context", "lost"} {
		t.Run(reason, func(t *testing.T) {
			j := newJob(t, channel.Kinds()[0], spread(2, 1), ranktest.Options{})
			v := j.stallAfter(1, 10_000)
			defer v.open()
			j.connect(t)
			receiver := collectives.Start(t.Context(), j.ranks[1], broadcastBytes(chunkBytes))
			if err := broadcastBytes(chunkBytes)(t.Context(), j.ranks[0]); err != nil {
				t.Fatal(err)
			}
			<-v.reached

			m := j.meshes[0]
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			if reason == "patience" {
				m.cfg.Patience = Patience{Owed: time.Millisecond}
			}
			closed := make(chan []byte)
			go func() { closed <- m.Close(ctx, errs.Interrupted, errs.Closed) }()
			for !m.closing.Load() {
				runtime.Gosched()
			}
			switch reason {
			case "context":
				cancel()
			case "lost":
				m.Lost(1, io.EOF)
			}
			<-closed
			j.meshes[1].Lost(0, io.EOF)
			if err := receiver.Wait(t.Context()); !errors.Is(err, collectives.ErrPeerLost) {
				t.Errorf("the receiver got %v, want the sender lost", err)
			}
		})
	}
}
