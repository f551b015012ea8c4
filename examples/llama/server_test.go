package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

// A client talks to the example's server.
type client struct {
	*testing.T
	url, key string
	http     *http.Client
}

func newClient(t *testing.T, firstLine string) *client {
	t.Helper()
	url, found := strings.CutPrefix(strings.TrimSpace(firstLine), "listening on ")
	if !found || !strings.HasPrefix(url, "http://127.0.0.1:") {
		t.Fatalf("the first line is %q", firstLine)
	}
	c := &client{T: t, url: url, http: &http.Client{Transport: &http.Transport{}, Timeout: testLimit}}
	t.Cleanup(c.http.CloseIdleConnections)
	return c
}

// serving runs the example in this process, until stop is called or the test ends.
func serving(t *testing.T, dir string) (c *client, stop func()) {
	set, err := parse([]string{"-model", dir, "-listen", ":0", "-replicas", "2"}, io.Discard)
	ok(t, err)
	ctx, stop := context.WithCancel(t.Context())
	printed, out := io.Pipe()
	ended := make(chan error, 1)
	go func() {
		defer out.Close()
		ended <- run(ctx, out, io.Discard, set)
	}()
	t.Cleanup(func() { ok(t, <-ended) })
	line, _ := bufio.NewReader(printed).ReadString('\n')
	return newClient(t, line), stop
}

func (c *client) post(body string) *http.Response {
	c.Helper()
	request, err := http.NewRequestWithContext(c.Context(), "POST", c.url+"/v1/completions", strings.NewReader(body))
	ok(c.T, err)
	request.Header.Set("Authorization", "Bearer "+c.key)
	response, err := c.http.Do(request)
	ok(c.T, err)
	c.Cleanup(func() { response.Body.Close() })
	return response
}

// answers checks a status, and parts of the text.
func (c *client) answers(body string, status int, parts ...string) {
	c.Helper()
	response := c.post(body)
	text, err := io.ReadAll(response.Body)
	for _, part := range parts {
		if err != nil || response.StatusCode != status || !strings.Contains(string(text), part) {
			c.Errorf("%.80s got %s %s, %v, want %d and %s", body, response.Status, text, err, status, part)
		}
	}
}

// An answer is a streamed one, with the text that has been read.
type answer struct {
	io.Closer
	lines *bufio.Scanner
	text  string
}

// stream returns once the answer has begun.
func (c *client) stream(prompt string, tokens int) *answer {
	c.Helper()
	response := c.post(fmt.Sprintf(`{"prompt": %q, "max_tokens": %d, "stream": true}`, prompt, tokens))
	if kind := response.Header.Get("Content-Type"); kind != "text/event-stream" {
		c.Fatalf("got %s and %s", response.Status, kind)
	}
	return &answer{Closer: response.Body, lines: bufio.NewScanner(response.Body)}
}

// read goes on until the text has that length, or the answer is done.
func (a *answer) read(length int) error {
	for len(a.text) < length {
		if !a.lines.Scan() {
			return errors.Join(io.ErrUnexpectedEOF, a.lines.Err())
		}
		data, isEvent := strings.CutPrefix(a.lines.Text(), "data: ")
		if data == "[DONE]" {
			break
		}
		if event := (completion{}); isEvent {
			if json.Unmarshal([]byte(data), &event) != nil || len(event.Choices) != 1 {
				return errors.New(data)
			}
			a.text += event.Choices[0].Text
		}
	}
	return nil
}

// endless is more tokens than a test has time for.
const endless = 500_000

func TestOpenAIsClientGetsAStreamedAnswer(t *testing.T) {
	t.Parallel()
	dir := smallModel(t, nil, nil)
	c, _ := serving(t, dir)
	if got, want := python(t, "openai", "client.py", c.url, "hello", "10"), continued(t, dir, "hello", 10); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestTheParametersOfACompletion(t *testing.T) {
	testenv.Slow(t)
	dir := smallModel(t, nil, nil)
	text, other := continued(t, dir, "abc", 16), continued(t, dir, "d", 2)
	c, _ := serving(t, dir)
	choice := func(index int, text, reason string) string {
		return fmt.Sprintf(`{"index":%d,"text":%q,"logprobs":null,"finish_reason":%q}`, index, text, reason)
	}
	c.answers(`{"prompt": "abc", "max_tokens": null, "stop": null}`, 200, choice(0, text, "length"), `"prompt_tokens":3,"completion_tokens":16,"total_tokens":19`)
	c.answers(`{"prompt": [0, 1, 2], "max_tokens": 2, "echo": true}`, 200, choice(0, "abc"+text[:2], "length"))
	c.answers(`{"prompt": "abc", "max_tokens": 0}`, 200, choice(0, "", "length"))
	c.answers(`{"prompt": ["abc", "d"], "max_tokens": 2, "n": 2}`, 200, choice(1, text[:2], "length"), choice(2, other, "length"))
	c.answers(fmt.Sprintf(`{"prompt": "abc", "stop": ["?", %q]}`, text[4:7]), 200, choice(0, text[:strings.Index(text, text[4:7])], "stop"))
	c.answers(fmt.Sprintf(`{"prompt": "abc", "stop": %q}`, text[14:]+"?"), 200, choice(0, text, "length"))

	const drawn = `{"prompt": "abc", "temperature": 9, "seed": -3, "n": 2}`
	var first completion
	ok(t, json.NewDecoder(c.post(drawn).Body).Decode(&first))
	if c.answers(drawn, 200, choice(0, first.Choices[0].Text, "length"), choice(1, first.Choices[1].Text, "length")); first.Choices[0].Text == first.Choices[1].Text {
		t.Errorf("both choices are %q", first.Choices[0].Text)
	}

	writeJSON(t, dir, "generation_config.json", object{"eos_token_id": text[0] - 'a'})
	ok(t, os.Remove(filepath.Join(dir, "tokenizer.json")))
	c, _ = serving(t, dir)
	c.answers(`{"prompt": [0, 1, 2], "echo": true}`, 200, choice(0, " 0 1 2", "stop"))
	c.answers(`{"prompt": "abc"}`, 400, "no tokenizer.json")
}

func TestABadRequestGetsAnErrorThatSaysWhy(t *testing.T) {
	t.Setenv(keyVariable, "sesame")
	c, _ := serving(t, smallModel(t, nil, spoil))
	c.answers(`{"prompt": "a"}`, 401, "API key")
	c.key = "sesame"
	for body, want := range map[string]string{
		`{"prompt"`:                                 "not a JSON object",
		`null`:                                      "prompt is needed",
		`{"prompt": [[1, null]]}`:                   "no part of it may be null",
		"{\"prompt\": \"caf\xe9\"}":                 "not UTF-8",
		`{"prompt": 3}`:                             "prompt must be",
		`{"prompt": []}`:                            "empty list",
		`{"prompt": [[]]}`:                          "no tokens",
		`{"prompt": [-1]}`:                          "the id -1",
		`{"prompt": "a", "max_tokens": -1}`:         "max_tokens is -1",
		`{"prompt": "a", "max_tokens": "1"}`:        "max_tokens has a JSON string, but must be an integer",
		`{"prompt": "a", "max_tokens": 2000000000}`: "do not fit",
		`{"prompt": "a", "temperature": -1}`:        "temperature is -1",
		`{"prompt": "a", "top_p": 2}`:               "top_p is 2",
		`{"prompt": "a", "n": 65}`:                  "n is 65",
		`{"prompt": "a", "stop": 1}`:                "stop must be",
		`{"prompt": "a", "presence_penalty": 1}`:    "presence_penalty is 1",
	} {
		c.answers(body, 400, want, "invalid_request_error")
	}
	c.answers(strings.Repeat(" ", mostBodyBytes+1), 413, "too large")
	c.answers(`{"prompt": "z", "stream": true}`, 500, "NaN")
	c.answers(`{"prompt": "a"}`, 200, "length")
	c.url += "/v1" // as when a client adds it to a base that has it
	c.answers(`{"prompt": "a"}`, 404, "only POST /v1/completions", "invalid_request_error")
}

func TestLargeBodiesAreDecodedOneAtATime(t *testing.T) {
	f := &front{config: &config{Vocabulary: 2, Positions: 99}, reading: make(chan struct{}, 1)}
	small := []byte(`{"prompt": [1]}`)
	large := append([]byte(strings.Repeat(" ", smallBodyBytes)), small...)
	_, err := f.readInTurn(t.Context(), large)
	ok(t, err)

	f.reading <- struct{}{}
	_, err = f.readInTurn(t.Context(), small)
	ok(t, err)
	gone, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = f.readInTurn(gone, large)
	says(t, err, "canceled")
}

// The last request has a place only if the hang-up has freed one.
func TestAHangUpCancelsOnlyItsOwnRequest(t *testing.T) {
	testenv.Slow(t)
	dir := smallModel(t, nil, nil)
	c, stop := serving(t, dir)
	staying := c.stream("hello", endless)
	leaving := c.post(fmt.Sprintf(`{"prompt": "a", "n": %d, "max_tokens": %d, "stream": true}`, mostOpen-1, endless))
	for lines, begun := bufio.NewScanner(leaving.Body), map[string]bool{}; len(begun) < mostOpen-1 && lines.Scan(); {
		if _, rest, found := strings.Cut(lines.Text(), `"index":`); found {
			begun[rest[:2]] = true
		}
	}
	leaving.Body.Close()
	c.answers(`{"prompt": "world", "max_tokens": 5}`, 200, continued(t, dir, "world", 5))

	want := continued(t, dir, "hello", 30)
	if err := staying.read(len(want)); err != nil || staying.text != want {
		t.Errorf("got %q, %v, want %q", staying.text, err, want)
	}
	stop()
	says(t, staying.read(endless), "server_error")
}
