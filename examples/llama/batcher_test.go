package main

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

// A rig takes a batcher's steps one at a time.
type rig struct {
	*testing.T
	worker
	dir string
	m   *model
}

func newRig(t *testing.T) *rig {
	dir := smallModel(t, nil, spoil)
	return &rig{T: t, worker: worker{batcher: newBatcher()}, dir: dir, m: loaded(t, dir, 2, false)}
}

func (r *rig) open(ctx context.Context, prompt string, tokens int) *sequence {
	var ids []int
	for _, letter := range prompt {
		ids = append(ids, int(letter-'a'))
	}
	s := newSequence(ctx, request{prompt: ids, limit: tokens, topP: 1})
	r.batcher.take(s)
	return s
}

func (r *rig) advance() plan {
	p := r.batcher.plan()
	ok(r.T, r.step(r.Context(), r.m, p))
	return p
}

// finish checks that each of those gets what it would by itself, and that no cache is left.
func (r *rig) finish(sequences ...*sequence) {
	r.Helper()
	for len(r.batcher.open)+len(r.batcher.ended) > 0 {
		r.advance()
	}
	for _, s := range sequences {
		var prompt, got []byte
		for _, id := range s.prompt {
			prompt = append(prompt, letters[id])
		}
		err := s.each(func(id int) error {
			got = append(got, letters[id])
			return nil
		})
		if want := continued(r.T, r.dir, string(prompt), s.limit); err != nil || string(got) != want {
			r.Errorf("%.20s gave %s, %v, want %s", prompt, got, err, want)
		}
	}
	if len(r.m.caches) > 0 {
		r.Errorf("%d caches are left", len(r.m.caches))
	}
}

// One position more can cost a page for each layer's keys and values.
func TestACacheHasRoomForJustWhatIsFed(t *testing.T) {
	r := newRig(t)
	s := r.open(t.Context(), "abc", 2)
	length := r.advance().Feeds[0].Length
	if r.advance(); r.m.caches[s.id].positions != length {
		t.Errorf("it has room for %d positions, and holds %d", length, r.m.caches[s.id].positions)
	}
	r.finish(s)
}

func TestRequestsShareSteps(t *testing.T) {
	testenv.Slow(t)
	r := newRig(t)
	all := []*sequence{r.open(t.Context(), "a", 9), r.open(t.Context(), "hello", 6), r.open(t.Context(), "world", 12)}
	r.advance()
	if p := r.advance(); len(p.Feeds) != len(all) {
		t.Errorf("the second step has the feeds %v", p.Feeds)
	}
	r.finish(all...)
}

func TestALongPromptDoesNotStallTheRest(t *testing.T) {
	testenv.Slow(t)
	r := newRig(t)
	const chunks = 6
	decoding := r.open(t.Context(), "a", 2*chunks)
	long, short := r.open(t.Context(), strings.Repeat("abcdefgh", chunks*sharedChunk/8), 2), r.open(t.Context(), "hello", 2)
	for step := 1; step < chunks; step++ {
		if r.advance(); len(decoding.out) != step || long.fed > step*sharedChunk {
			t.Fatalf("after %d steps one has %d tokens, and the other has taken in %d", step, len(decoding.out), long.fed)
		}
	}
	if len(short.out) != short.limit || len(long.out) > 0 {
		t.Errorf("the later, shorter prompt has %d tokens, and the long one %d", len(short.out), len(long.out))
	}
	r.finish(decoding, long, short)
}

func TestACancelOrAFailureCostsOnlyItsRequest(t *testing.T) {
	testenv.Slow(t)
	r := newRig(t)
	ctx, cancel := context.WithCancel(t.Context())
	first, cancelled := r.open(t.Context(), "a", 9), r.open(ctx, "b", 1000)
	r.advance()
	spoiled, last := r.open(t.Context(), "lazy", 9), r.open(t.Context(), "dog", 9)
	r.advance()
	cancel()
	r.finish(first, last)
	if says(t, spoiled.err, "NaN"); !errors.Is(cancelled.err, context.Canceled) || len(cancelled.out) != 1 {
		t.Errorf("the cancelled one has %d tokens, and %v", len(cancelled.out), cancelled.err)
	}
}

func TestOpenRequestsGoOnWithOtherReplicas(t *testing.T) {
	testenv.Slow(t)
	r := newRig(t)
	all := []*sequence{r.open(t.Context(), "hello", 12), r.open(t.Context(), strings.Repeat("long", sharedChunk), 5)}
	for _, replicas := range []int{3, 1} {
		r.advance()
		r.advance()
		r.batcher.plan() // the step that a loss cuts short
		r.m = loaded(t, r.dir, replicas, false)
		r.batcher.restart()
	}
	r.finish(all...)
}

func TestAProcessThatMissedAStepStops(t *testing.T) {
	r := newRig(t)
	says(t, r.step(t.Context(), r.m, plan{Feeds: []feed{{Position: 1, Tokens: []int{1}}}}), "has 0 positions")
}

func TestTheQueueIsBoundedAndACancelFreesItsPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, outcomes := newBatcher(), make(chan error, 2*mostWaiting)
		submit := func(ctx context.Context, n int) {
			for range n {
				go func() {
					_, err := b.submit(ctx, request{prompt: []int{1}, limit: 1})
					outcomes <- err
				}()
			}
			synctest.Wait()
		}
		expect := func(n int, want error) {
			t.Helper()
			synctest.Wait()
			got := make([]error, len(outcomes))
			for i := range got {
				got[i] = <-outcomes
			}
			if !slices.Equal(got, slices.Repeat([]error{want}, n)) {
				t.Fatalf("got %v, want %d of %v", got, n, want)
			}
		}
		ctx, cancel := context.WithCancel(t.Context())
		submit(ctx, mostWaiting+1)
		expect(1, errBusy)
		cancel()
		expect(mostWaiting, context.Canceled)
		submit(t.Context(), mostOpen+1)
		b.plan()
		expect(mostOpen, nil)
	})
}
