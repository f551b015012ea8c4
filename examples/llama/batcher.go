package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"
)

const (
	mostOpen    = 16  // requests that are worked on together
	mostWaiting = 256 // behind those
	// A prompt goes in by chunks, one in each step. They are short while others wait for that step.
	loneChunk, sharedChunk = 256, 64
	// pulse is how often the processes meet when idle, and look for newcomers.
	pulse = time.Second
)

var errBusy = fmt.Errorf("%d requests are waiting already", mostWaiting)

// A request asks for the tokens that follow a prompt.
type request struct {
	prompt            []int
	limit             int
	ends              []int // tokens after which it stops
	temperature, topP float64
	seed              uint64
}

// check says what is wrong with r for that model.
func (r request) check(c *config) error {
	if len(r.prompt) == 0 {
		return errors.New("the prompt has no tokens")
	}
	for _, id := range r.prompt {
		if id < 0 || id >= c.Vocabulary {
			return fmt.Errorf("the prompt has the id %d, but the model's are from 0 to %d", id, c.Vocabulary-1)
		}
	}
	if r.limit > c.Positions-len(r.prompt) {
		return fmt.Errorf("a prompt of %d tokens and %d more do not fit in the model's max_position_embeddings, %d", len(r.prompt), r.limit, c.Positions)
	}
	return nil
}

// A sequence is a request that has been accepted. Its tokens are all that a new set of replicas needs to go on.
type sequence struct {
	request
	ctx    context.Context
	id     int
	tokens []int
	fed    int  // how many of them are in the caches
	alone  bool // its last step failed in company, so it takes that one again by itself

	out chan int // has room for all, so a slow reader delays nobody
	err error    // set before out is closed
}

func newSequence(ctx context.Context, r request) *sequence {
	return &sequence{request: r, ctx: ctx, tokens: slices.Clone(r.prompt), out: make(chan int, r.limit)}
}

// each calls f with each new token, until f fails.
func (s *sequence) each(f func(token int) error) error {
	for {
		select {
		case <-s.ctx.Done():
			return context.Cause(s.ctx)
		case token, ok := <-s.out:
			if !ok {
				return s.err
			}
			if err := f(token); err != nil {
				return err
			}
		}
	}
}

// A batcher decides what each step does. It lives in the first process, and outlasts the models.
// Any goroutine may submit, and one calls the rest.
type batcher struct {
	waiting chan *sequence // has no buffer, so one that is cancelled gives up its place at once
	waiters atomic.Int64
	closed  chan struct{}

	open    []*sequence
	stepped []*sequence // those of the last plan, in its order
	ended   []int       // since then
	lastID  int
	pulsed  time.Time
}

func newBatcher() *batcher {
	return &batcher{waiting: make(chan *sequence), closed: make(chan struct{}), pulsed: time.Now()}
}

// submit takes a request that has been checked, and waits for its turn. Ending ctx cancels it.
func (b *batcher) submit(ctx context.Context, r request) (*sequence, error) {
	defer b.waiters.Add(-1)
	if b.waiters.Add(1) > mostWaiting {
		return nil, errBusy
	}
	s := newSequence(ctx, r)
	if r.limit == 0 {
		close(s.out)
		return s, nil
	}
	select {
	case b.waiting <- s:
		return s, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// A plan is what every process does next.
type plan struct {
	Ended []int // sequences whose caches can go
	Feeds []feed
	Pulse bool
	Last  bool
}

// restart is for a model that has no caches.
func (b *batcher) restart() {
	for _, s := range b.open {
		s.fed = 0
	}
}

func (b *batcher) plan() (p plan) {
	if p.Last = !b.admit(); p.Last {
		return p
	}
	if p.Pulse = time.Since(b.pulsed) >= pulse; p.Pulse {
		b.pulsed = time.Now()
	}
	b.stepped = b.choose()
	chunk := loneChunk
	if len(b.open) > 1 {
		chunk = sharedChunk
	}
	for _, s := range b.stepped {
		p.Feeds = append(p.Feeds, feed{
			Sequence: s.id, Position: s.fed, Tokens: s.tokens[s.fed:min(s.fed+chunk, len(s.tokens))], Length: len(s.prompt) + s.limit - 1,
			Temperature: s.temperature, TopP: s.topP, Draw: rand.New(rand.NewPCG(s.seed, uint64(len(s.tokens)))).Float64(),
		})
	}
	p.Ended, b.ended = b.ended, nil
	return p
}

// choose returns the sequences that are decoding, and then one that is still taking in its prompt.
func (b *batcher) choose() []*sequence {
	if i := slices.IndexFunc(b.open, func(s *sequence) bool { return s.alone }); i >= 0 {
		b.open[i].alone = false
		return []*sequence{b.open[i]}
	}
	behind := func(s *sequence) bool { return len(s.tokens)-s.fed > 1 }
	chosen := slices.DeleteFunc(slices.Clone(b.open), behind)
	if i := slices.IndexFunc(b.open, behind); i >= 0 {
		s := b.open[i]
		chosen, b.open = append(chosen, s), append(slices.Delete(b.open, i, i+1), s) // prompts take turns
	}
	return chosen
}

// admit drops the cancelled sequences and takes in new ones. With nothing to do, it waits
// for a pulse at most. It reports false once the batcher has been closed.
func (b *batcher) admit() bool {
	if len(b.open)+len(b.ended) == 0 {
		select {
		case s := <-b.waiting:
			b.take(s)
		case <-b.closed:
		case <-time.After(pulse):
		}
	}
	for _, s := range slices.Clone(b.open) {
		if s.ctx.Err() != nil {
			b.end(s, context.Cause(s.ctx))
		}
	}
	for {
		waiting := b.waiting
		if len(b.open) == mostOpen {
			waiting = nil
		}
		select {
		case s := <-waiting:
			b.take(s)
		case <-b.closed:
			return false
		default:
			return true
		}
	}
}

func (b *batcher) take(s *sequence) {
	b.lastID++
	s.id, b.open = b.lastID, append(b.open, s)
}

// settle takes the outcome of a plan's feeds.
func (b *batcher) settle(p plan, tokens []int64, err error) {
	for i, s := range b.stepped {
		if err != nil {
			if s.alone = len(b.stepped) > 1; !s.alone {
				b.end(s, err)
			}
			continue
		}
		if s.fed += len(p.Feeds[i].Tokens); s.fed < len(s.tokens) {
			continue
		}
		token := int(tokens[i])
		s.tokens = append(s.tokens, token)
		if s.out <- token; len(s.tokens) == len(s.prompt)+s.limit || slices.Contains(s.ends, token) {
			b.end(s, nil)
		}
	}
}

func (b *batcher) end(s *sequence, err error) {
	b.open = slices.DeleteFunc(b.open, func(other *sequence) bool { return other == s })
	b.ended, s.err = append(b.ended, s.id), err
	close(s.out)
}
