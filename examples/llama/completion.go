package main

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net/http"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

// A completion is an answer, or one event of a streamed answer.
type completion struct {
	ID      string   `json:"id"`
	Object  string   `json:"object"`
	Created int64    `json:"created"`
	Model   string   `json:"model"`
	Choices []choice `json:"choices"`
	Usage   *usage   `json:"usage,omitempty"`
}

type choice struct {
	Index    int     `json:"index"`
	Text     string  `json:"text"`
	Logprobs any     `json:"logprobs"`
	Reason   *string `json:"finish_reason"`

	tokens int // how many the text is from
}

type usage struct {
	Prompt     int `json:"prompt_tokens"`
	Completion int `json:"completion_tokens"`
	Total      int `json:"total_tokens"`
}

func (f *front) complete(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, mostBodyBytes))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		refuse(w, http.StatusRequestEntityTooLarge, err)
		return
	}
	var o *order
	if err == nil {
		o, err = f.readInTurn(r.Context(), body)
	}
	if err != nil {
		refuse(w, statusOf(r, err, http.StatusBadRequest), err)
		return
	}

	answer := completion{ID: "cmpl-" + rand.Text(), Object: "text_completion", Created: time.Now().Unix(), Model: f.name()}
	whole, used, streaming := make([]choice, len(o.requests)), &usage{Prompt: o.promptTokens, Total: o.promptTokens}, false
	err = f.fill(r.Context(), o, func(piece choice) error {
		used.Completion, used.Total = used.Completion+piece.tokens, used.Total+piece.tokens
		if !o.Stream {
			piece.Text = whole[piece.Index].Text + piece.Text
			whole[piece.Index] = piece
			return nil
		}
		if piece.Text == "" && piece.Reason == nil {
			return nil
		}
		if !streaming { // until now an error could still have its own status
			w.Header().Set("Content-Type", "text/event-stream")
			w.Header().Set("Cache-Control", "no-cache")
		}
		streaming, answer.Choices = true, []choice{piece}
		return sendEvent(w, answer)
	})
	status := statusOf(r, err, http.StatusInternalServerError)
	switch answer.Choices, answer.Usage = whole, used; {
	case err != nil && streaming:
		_ = sendEvent(w, failure(status, err)) // if this fails, the client has gone
	case err != nil:
		refuse(w, status, err)
	case !o.Stream:
		reply(w, http.StatusOK, answer)
	default:
		if answer.Choices = []choice{}; o.StreamOptions.IncludeUsage {
			_ = sendEvent(w, answer)
		}
		_ = sendEvent(w, "[DONE]")
	}
}

func statusOf(r *http.Request, err error, otherwise int) int {
	if errors.Is(err, errBusy) || r.Context().Err() != nil {
		return http.StatusServiceUnavailable
	}
	return otherwise
}

func (f *front) readInTurn(ctx context.Context, body []byte) (*order, error) {
	if len(body) > smallBodyBytes {
		select {
		case f.reading <- struct{}{}:
			defer func() { <-f.reading }()
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
	return f.readOrder(body)
}

// fill runs an order's requests together, and calls emit with one piece of their texts at a time.
func (f *front) fill(ctx context.Context, o *order, emit func(choice) error) error {
	var emitting sync.Mutex
	group, ctx := errgroup.WithContext(ctx)
	for index, r := range o.requests {
		group.Go(func() error {
			return f.fillOne(ctx, o, r, func(piece choice) error {
				emitting.Lock()
				defer emitting.Unlock()
				piece.Index = index
				return emit(piece)
			})
		})
	}
	return group.Wait()
}

var errStopped = errors.New("the text has reached a stop")

func (f *front) fillOne(ctx context.Context, o *order, r request, emit func(choice) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s, err := f.batcher.submit(ctx, r)
	if err != nil {
		return err
	}
	text, stop, reason := f.codec.after(r.prompt), stopper{stops: o.stops}, "length"
	if o.Echo {
		if err := emit(choice{Text: text.prompt}); err != nil {
			return err
		}
	}
	err = s.each(func(token int) error {
		if slices.Contains(r.ends, token) {
			reason = "stop"
			return emit(choice{tokens: 1})
		}
		if err := emit(choice{Text: stop.pass(text.next(token)), tokens: 1}); err != nil || !stop.stopped {
			return err
		}
		return errStopped
	})
	var rest string
	if err == nil {
		rest = stop.pass(text.flush())
		rest += stop.held
	} else if !errors.Is(err, errStopped) {
		return err
	}
	if stop.stopped {
		reason = "stop"
	}
	return emit(choice{Text: rest, Reason: &reason})
}
