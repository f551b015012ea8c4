package scheduler

import (
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/wiring/seal"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/ops/graph"
)

// maxRequests is how many kinds of request a session keeps compiled.
const maxRequests = 64

// A Session runs parts of a graph, which may go on growing. It is safe for
// concurrent use, belongs to no engine, and needs no closing.
type Session struct {
	graph   *graph.Graph
	options []graph.Option

	mu       sync.Mutex
	compiled []*compiledRequest // the last used comes first
}

// A Request says what one run of a session does, by the handles of its graph.
type Request struct {
	// Feeds gives parameters their values, which are handles of the stream's
	// engine. Any other output may be fed too, and is then not computed.
	Feeds map[ops.Handle]ops.Handle
	// Fetches are returned.
	Fetches []ops.Handle
	// Targets are run, and not returned.
	Targets []ops.Handle
}

type compiledRequest struct {
	fed              map[ops.Handle]bool
	fetches, targets []ops.Handle
	function         func() (*graph.Function, error)
	feeds            []ops.Handle // in the order of the parameters, once function has returned
}

// NewSession returns a session on g, whose runs are compiled with opts.
func NewSession(g *graph.Graph, opts ...graph.Option) *Session {
	return &Session{graph: g, options: slices.Clone(opts)}
}

// Run issues to s what the fetches and targets need and nothing else, waits for
// it, and returns a handle for each fetch. The stream places the nodes that name
// no device, and its context bounds the run.
//
// A parameter that is needed and not fed is an invalid argument.
func (sess *Session) Run(s *Stream, r Request) ([]ops.Handle, error) {
	switch {
	case sess == nil || sess.graph == nil:
		return nil, errs.Invalid("the session is nil, or has no graph")
	case s == nil || s.queue == nil:
		return nil, errNoEngine
	}
	c := sess.find(r)
	f, err := c.function()
	if err != nil {
		return nil, fmt.Errorf("session: %w", err)
	}
	args := make([]ops.Handle, len(c.feeds))
	for i, h := range c.feeds {
		args[i] = r.Feeds[h]
	}
	results := f.Call(s, args...)
	// They end together, and no later than the stream's context.
	if err := results[0].Wait(s.queue.ctx); err != nil {
		return nil, err
	}
	return results[:len(r.Fetches)], nil
}

// find needs to forget nothing as the graph grows, for a node never changes.
func (sess *Session) find(r Request) *compiledRequest {
	sess.mu.Lock()
	defer sess.mu.Unlock()
	for i, c := range sess.compiled {
		if c.serves(r) {
			copy(sess.compiled[1:], sess.compiled[:i])
			sess.compiled[0] = c
			return c
		}
	}
	c := &compiledRequest{fed: map[ops.Handle]bool{}, fetches: slices.Clone(r.Fetches), targets: slices.Clone(r.Targets)}
	for h := range r.Feeds {
		c.fed[h], c.feeds = true, append(c.feeds, h)
	}
	c.function = sync.OnceValues(func() (*graph.Function, error) {
		return graph.Internal(seal.Key{}).Extract(sess.graph, c.feeds, c.fetches, c.targets, sess.options)
	})
	sess.compiled = slices.Insert(sess.compiled[:min(len(sess.compiled), maxRequests-1)], 0, c)
	return c
}

func (c *compiledRequest) serves(r Request) bool {
	return slices.Equal(c.fetches, r.Fetches) && slices.Equal(c.targets, r.Targets) &&
		maps.EqualFunc(c.fed, r.Feeds, func(bool, ops.Handle) bool { return true })
}
