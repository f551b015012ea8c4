package mesh

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/troupe-engine/troupe/cluster/internal/channel"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/testkit/ranktest"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
	"github.com/troupe-engine/troupe/tensor"
)

func TestAWindowWidensUntilFewRoundTripsAreNeeded(t *testing.T) {
	for _, c := range []struct{ total, awaited, limit, trips int }{
		{32 << 20, 32 << 20, minWindow, 16},
		{32 << 20, 32 << 20, maxWindow, 2},
		{32 << 20, 1 << 20, maxWindow, 3}, // 2, 8 and then the rest
		{320 << 20, 320 << 20, maxWindow, 11},
	} {
		var w window
		var s spare
		trips := 0
		for credit, left := minWindow, c.total; left > 0; trips++ {
			sent := min(credit, left)
			credit, left = credit-sent, left-sent
			for ; sent > 0; sent -= chunkBytes {
				credit += w.widen(min(w.wanted(c.awaited), c.limit), &s)
				if err := w.admit(chunkBytes); err != nil {
					t.Fatal(err)
				}
				credit += w.use(chunkBytes)
			}
			credit += w.widen(min(w.wanted(c.awaited), c.limit), &s)
		}
		if trips != c.trips || w.size() != c.limit {
			t.Errorf("%+v: took %d round trips, and the window has %d bytes", c, trips, w.size())
		}
	}
}

func TestACallThatUsesNothingHoldsBoundedMemory(t *testing.T) {
	const senders = 8
	for _, length := range []int{minPooledChunk, chunkBytes} {
		box, held := &inbox{streams: map[int]*stream{}}, 0
		box.signal.Init()
		var s spare
		for rank := range senders {
			box.stream(rank).window.widen(maxWindow, &s)
			for place, err := box.land(rank, length); err == nil; place, err = box.land(rank, length) {
				held += cap(place.into)
				place.complete()
			}
		}
		if least, most := senders*minWindow+spareBytes, senders*2*minWindow+spareBytes; held < least || held > most {
			t.Errorf("chunks of %d bytes hold %d, want %d to %d", length, held, least, most)
		}
		if box.close(&s); s.taken != 0 {
			t.Errorf("a call that has ended keeps %d spare bytes", s.taken)
		}
	}
}

func TestTheShortestRoundTripSetsTheWindowAndTheSegment(t *testing.T) {
	var d delay
	if first, second := d.segment(), d.segment(); first != 32<<20 || second != 1<<20 || d.window() != maxWindow {
		t.Errorf("with no measurement: segments of %d and then %d, and a window of %d", first, second, d.window())
	}
	now := time.Second
	for _, c := range []struct {
		trip            time.Duration
		window, segment int
	}{
		{50 * time.Millisecond, 32 << 20, 32 << 20},
		{time.Millisecond, 4 << 20, 8 << 20},
		{time.Second, 4 << 20, 8 << 20},
		{500 * time.Microsecond, 2 << 20, 1 << 20},
	} {
		if !d.begin(now) || d.begin(now) {
			t.Fatal("want one ping at a time")
		}
		now += c.trip
		d.end(now)
		d.end(now) // an answer that nobody asked for
		if d.window() != c.window || d.segment() != c.segment {
			t.Errorf("%+v: got %d and %d", c, d.window(), d.segment())
		}
	}
	if d.begin(now) {
		t.Error("a link that has proved short is pinged again")
	}
}

// setDelay fixes what a process believes of all its links.
func (j *job) setDelay(process int, trip time.Duration) {
	for l := range j.meshes[process].eachLink {
		l.delay.least.Store(int64(trip))
		l.delay.sentAt.Store(1) // so that it sends no ping
	}
}

func TestALargeRoundMeasuresItsLinks(t *testing.T) {
	j := newJob(t, channel.Kinds()[0], spread(2, 1), ranktest.Options{})
	j.each(t, func(r *collectives.Rank) error {
		// The answer to a ping of the first round comes before the second's data.
		return errors.Join(sumOnes(t.Context(), r, 1<<20), sumOnes(t.Context(), r, 1<<20))
	})
	for process, m := range j.meshes {
		if m.links[1-process].delay.least.Load() == 0 {
			t.Errorf("process %d has not measured its link", process)
		}
	}
}

// A frameFilter passes on the frames that keep accepts.
type frameFilter struct {
	to     io.Writer
	keep   func(header) bool
	unused []byte
}

func (f *frameFilter) Write(p []byte) (int, error) {
	for f.unused = append(f.unused, p...); len(f.unused) >= headerBytes; {
		h, _ := parseHeader(f.unused)
		end := headerBytes
		if h.kind != creditFrame {
			end += h.length
		}
		if len(f.unused) < end {
			break
		}
		if f.keep(h) {
			if _, err := f.to.Write(f.unused[:end]); err != nil {
				return 0, err
			}
		}
		f.unused = f.unused[end:]
	}
	return len(p), nil
}

func TestALongLinkCarriesAWholeWindowWithNoRenewal(t *testing.T) {
	testenv.Slow(t)
	eachChannel(t, func(t *testing.T, kind channel.Kind) {
		j, credit := newJob(t, kind, spread(2, 1), ranktest.Options{}), minWindow
		j.setDelay(0, time.Second)
		j.filter(1, func(to io.Writer) io.Writer {
			return &frameFilter{to: to, keep: func(h header) bool {
				if h.kind == creditFrame {
					credit += h.length
				}
				return h.kind != creditFrame || credit <= maxWindow
			}}
		})
		j.connect(t)
		want := bytes.Repeat([]byte("0123456789abcdef"), maxWindow/16)
		sent := collectives.Start(t.Context(), j.ranks[1], func(ctx context.Context, r *collectives.Rank) error {
			return collectives.Send(ctx, r, want, 0)
		})
		got, err := collectives.Receive[byte](t.Context(), j.ranks[0], 1)
		if err := errors.Join(err, sent.Wait(t.Context())); err != nil || !bytes.Equal(got, want) {
			t.Errorf("got %d bytes, %v", len(got), err)
		}
		if taken := j.meshes[0].spare.taken; taken != 0 {
			t.Errorf("the round has ended, and keeps %d spare bytes", taken)
		}
	})
}

func TestTheBitsDoNotDependOnTheDelays(t *testing.T) {
	testenv.Slow(t)
	const n = 700_001 // several short segments, and then part of one
	results := func(ranks int, far bool) [][]byte {
		j, all := newJob(t, channel.Kinds()[0], spread(ranks, 1), ranktest.Options{}), make([][]byte, ranks)
		defer j.close()
		for process := range ranks {
			j.setDelay(process, time.Microsecond)
		}
		if far { // one process alone, which the others must follow
			j.setDelay(1, time.Second)
		}
		j.each(t, func(r *collectives.Rank) error {
			ctx, random := t.Context(), rand.New(rand.NewPCG(1, uint64(r.ID())))
			x, half := make([]float32, n), make([]tensor.BF16, n)
			for i := range x {
				x[i] = random.Float32()
				half[i] = tensor.BF16(0x3c00 + random.IntN(0x400))
			}
			mean, reduced, scanned, part := slices.Clone(x), make([]float32, n), make([]float32, n), make([]float32, (n+r.ID())/ranks)
			err := errors.Join(
				collectives.AllReduce(ctx, r, mean, mean, collectives.Mean),
				collectives.AllReduce(ctx, r, half, half, collectives.Sum),
				collectives.Reduce(ctx, r, reduced, x, collectives.Sum, 2),
				collectives.Scan(ctx, r, scanned, x, collectives.Sum),
				collectives.ReduceScatter(ctx, r, part, x, collectives.Sum))
			all[r.ID()] = slices.Concat(elem.Bytes(slices.Concat(mean, reduced, scanned, part)), elem.Bytes(half))
			return err
		})
		return all
	}
	for _, ranks := range testenv.Size([]int{3, 4}, []int{3}) {
		if !slices.EqualFunc(results(ranks, false), results(ranks, true), bytes.Equal) {
			t.Errorf("the results of %d ranks differ", ranks)
		}
	}
}
