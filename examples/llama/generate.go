package main

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"time"
)

// A front is the first process's side of the user: it submits requests, and writes what comes of them.
type front struct {
	settings
	config  *config
	codec   codec
	batcher *batcher
	out     io.Writer
	reading chan struct{} // full while the server decodes a large body
}

// defaultTokens is how many to generate without -tokens, if the model has room for them.
const defaultTokens = 256

// request returns the one that the flags describe.
func (f *front) request() (r request, err error) {
	r = request{prompt: f.ids, limit: f.tokens, temperature: f.temperature, topP: f.topP, seed: f.seed}
	if f.ids == nil {
		if r.prompt, err = f.codec.encode(f.prompt); err != nil {
			return r, err
		}
		r.ends = f.config.Ends
	}
	if r.limit < 0 {
		r.limit = max(min(defaultTokens, f.config.Positions-len(r.prompt)), 1)
	}
	return r, r.check(f.config)
}

// generate prints the prompt and each token as it comes.
func (f *front) generate(ctx context.Context, r request) error {
	s, err := f.batcher.submit(ctx, r)
	if err != nil {
		return err
	}
	text, opening := f.codec.after(r.prompt), f.prompt
	if f.ids != nil {
		opening = "ids"
	}
	write := func(more string) error {
		_, err := io.WriteString(f.out, opening+more)
		opening = ""
		return err
	}
	if err := s.each(func(token int) error {
		if slices.Contains(r.ends, token) {
			return nil
		}
		return write(text.next(token))
	}); err != nil {
		return err
	}
	return write(text.flush() + "\n")
}

// What -bench does, unless -ids or -tokens says otherwise.
const benchPrompt, benchTokens, benchRuns = 128, 64, 5

// benchRequest asks for one token more, since the first comes with the prompt.
func (f *front) benchRequest() (request, error) {
	r := request{prompt: f.ids, limit: min(f.tokens, f.config.Positions) + 1, temperature: f.temperature, topP: f.topP}
	if f.tokens < 0 {
		r.limit = benchTokens + 1
	}
	for random := rand.New(rand.NewPCG(1, 1)); f.ids == nil && len(r.prompt) < benchPrompt; {
		r.prompt = append(r.prompt, random.IntN(f.config.Vocabulary))
	}
	return r, r.check(f.config)
}

// measure prints the speeds of the median run, after one to warm up.
func (f *front) measure(ctx context.Context, r request) error {
	var prefills, decodes []float64
	for range 1 + benchRuns {
		start, first := time.Now(), time.Time{}
		s, err := f.batcher.submit(ctx, r)
		if err != nil {
			return err
		}
		if err := s.each(func(int) error {
			if first.IsZero() {
				first = time.Now()
			}
			return nil
		}); err != nil {
			return err
		}
		prefills = append(prefills, float64(len(r.prompt))/first.Sub(start).Seconds())
		decodes = append(decodes, float64(r.limit-1)/time.Since(first).Seconds())
	}
	median := func(runs []float64) float64 { return slices.Sorted(slices.Values(runs[1:]))[benchRuns/2] }
	_, err := fmt.Fprintf(f.out, "prefill_tokens_per_s %.1f\ndecode_tokens_per_s %.1f\n", median(prefills), median(decodes))
	return err
}
