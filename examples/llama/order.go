package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
)

// An order is the body of a call to /v1/completions.
type order struct {
	Prompt        json.RawMessage `json:"prompt"`
	MaxTokens     int             `json:"max_tokens"`
	Temperature   float64         `json:"temperature"`
	TopP          float64         `json:"top_p"`
	Seed          int64           `json:"seed"`
	N             int             `json:"n"`
	Stop          json.RawMessage `json:"stop"`
	Echo          bool            `json:"echo"`
	Stream        bool            `json:"stream"`
	StreamOptions struct {
		IncludeUsage bool `json:"include_usage"`
	} `json:"stream_options"`

	stops        []string
	requests     []request // one for each choice
	promptTokens int
}

// unserved has the parameters that would change the answer, and the values with which they do not.
var unserved = [][]string{
	{"best_of", "1"}, {"frequency_penalty", "0"}, {"presence_penalty", "0"}, {"logit_bias", "{}"}, {"logprobs"}, {"suffix", `""`},
}

const mostChoices, mostStops, mostStopBytes = 64, 16, 1024

func (f *front) readOrder(body []byte) (*order, error) {
	o := &order{MaxTokens: 16, Temperature: f.temperature, TopP: f.topP, Seed: rand.Int64(), N: 1}
	fields, err := decodeObject(body, o, unserved)
	if err != nil {
		return nil, err
	}
	if hasNull(fields["prompt"]) { // which would be read as an empty text, or the id 0
		return nil, errors.New("prompt is needed, and no part of it may be null")
	}
	prompts, err := f.readPrompts(o.Prompt)
	if err != nil {
		return nil, err
	}
	if fields["stop"] != nil {
		if o.stops, err = oneOrMany[string](o.Stop); err != nil {
			return nil, errors.New("stop must be a string or a list of strings")
		}
		o.stops = slices.DeleteFunc(o.stops, func(stop string) bool { return stop == "" })
	}
	if err := o.check(len(prompts)); err != nil {
		return nil, err
	}
	for _, prompt := range prompts {
		r := request{prompt: prompt, limit: o.MaxTokens, ends: f.config.Ends, temperature: o.Temperature, topP: o.TopP}
		if err := r.check(f.config); err != nil {
			return nil, err
		}
		o.promptTokens += len(prompt)
		for i := range o.N {
			r.seed = rand.NewPCG(uint64(o.Seed), uint64(i)).Uint64()
			o.requests = append(o.requests, r)
		}
	}
	return o, nil
}

func (o *order) check(prompts int) error {
	switch {
	case o.MaxTokens < 0:
		return fmt.Errorf("max_tokens is %d, but cannot be negative", o.MaxTokens)
	case o.Temperature < 0:
		return fmt.Errorf("temperature is %v, but cannot be negative", o.Temperature)
	case o.TopP < 0 || o.TopP > 1:
		return fmt.Errorf("top_p is %v, but must be from 0 to 1", o.TopP)
	case prompts == 0:
		return errors.New("prompt is an empty list")
	case o.N < 1 || o.N > mostChoices/prompts:
		return fmt.Errorf("n is %d for %d prompts, but there must be from 1 to %d choices in all", o.N, prompts, mostChoices)
	case len(o.stops) > mostStops || slices.ContainsFunc(o.stops, func(stop string) bool { return len(stop) > mostStopBytes }):
		return fmt.Errorf("stop may have %d strings, of %d bytes each", mostStops, mostStopBytes)
	}
	return nil
}

func (f *front) readPrompts(field json.RawMessage) ([][]int, error) {
	texts, err := oneOrMany[string](field)
	if err != nil {
		prompts, err := oneOrMany[[]int](field)
		if err != nil {
			return nil, errors.New("prompt must be a string, a list of ids, or a list of either")
		}
		return prompts, nil
	}
	prompts := make([][]int, len(texts))
	for i, text := range texts {
		if prompts[i], err = f.codec.encode(text); err != nil {
			return nil, err
		}
	}
	return prompts, nil
}

func oneOrMany[T any](field json.RawMessage) (many []T, err error) {
	if json.Unmarshal(field, &many) == nil {
		return many, nil
	}
	many = make([]T, 1)
	return many, json.Unmarshal(field, &many[0])
}

func hasNull(value any) bool {
	list, _ := value.([]any)
	return value == nil || slices.ContainsFunc(list, hasNull)
}
