package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/collectives"
)

const maxBodyBytes = 128 << 10

// A roster is whom one request can ask.
type roster struct {
	front  *collectives.Rank
	shards []seat
}

type seat struct{ shard, rank int }

// A finder calls use with the shards that are there now. They stay until it returns.
type finder func(use func(roster)) error

// A front turns requests into scopes. It holds no vectors: a quorum cannot go on without
// its root, so a root that searched would be the one shard that may not be slow.
type front struct {
	settings
	find  finder
	slots chan struct{}

	mu        sync.Mutex
	lastShard int       // the highest that has ever been there
	lastWhole time.Time // when a search last heard from all that it asked
}

// serveFront returns once stopping has ended and the requests in flight are answered.
func (p *process) serveFront(ctx, stopping context.Context, find finder) error {
	listener, err := net.Listen("tcp", p.addr)
	if err != nil {
		return err
	}
	f := &front{settings: p.settings, find: find, slots: make(chan struct{}, p.inFlight), lastShard: p.shards}
	p.health.set(f.health)
	mux := http.NewServeMux()
	mux.Handle("POST /search", f)
	p.addAdminRoutes(mux)
	server := newServer(mux)
	served := make(chan error, 1)
	go func() { served <- server.Serve(listener) }()
	fmt.Printf("serving %d vectors in %d shards at http://%s\n", p.vectors, p.shards, listener.Addr())

	select {
	case err := <-served:
		return errors.Join(err, server.Close())
	case <-ctx.Done():
	case <-stopping.Done():
		fmt.Println("draining")
	}
	ctx, cancel := context.WithTimeout(ctx, drainLimit)
	defer cancel()
	err = errors.Join(server.Shutdown(ctx), server.Close())
	<-served
	return err
}

func newServer(mux *http.ServeMux) *http.Server {
	return &http.Server{Handler: mux, ReadTimeout: drainLimit - maxTimeout, WriteTimeout: drainLimit, IdleTimeout: time.Minute}
}

func (f *front) health() error {
	var tooFew error
	err := f.find(func(there roster) { tooFew = f.checkQuorum(there) })
	return cmp.Or(err, tooFew)
}

func (f *front) checkQuorum(there roster) error {
	if len(there.shards) < f.quorum {
		return fmt.Errorf("%d shards are there, and an answer needs %d", len(there.shards), f.quorum)
	}
	return nil
}

// ServeHTTP finds the shards first, so that none drains away under a request that has begun.
func (f *front) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if err := f.find(func(there roster) { f.handle(w, r, there) }); err != nil {
		shed(w, http.StatusServiceUnavailable, err)
	}
}

func (f *front) handle(w http.ResponseWriter, r *http.Request, there roster) {
	// Only once the body has been read does net/http notice a client hanging up.
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBodyBytes))
	q := query{K: 10}
	if err == nil {
		err = json.Unmarshal(body, &q)
	}
	if err == nil {
		err = q.check(f.dim)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	select {
	case f.slots <- struct{}{}:
	default:
		shed(w, http.StatusTooManyRequests, fmt.Errorf("%d searches are running already", f.inFlight))
		return
	}
	found, err := f.search(r.Context(), &q, there)
	<-f.slots
	switch {
	case errors.Is(err, troupe.ErrResourceExhausted):
		shed(w, http.StatusTooManyRequests, err)
	case err != nil:
		shed(w, http.StatusServiceUnavailable, err)
	default:
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(found) // fails only if the client has gone
	}
}

func shed(w http.ResponseWriter, status int, why error) {
	w.Header().Set("Retry-After", "1")
	http.Error(w, why.Error(), status)
}

// errAnswered stops the shards that are still searching.
var errAnswered = fmt.Errorf("the request has had its answer: %w", context.Canceled)

// cutoff is how long a search waits for every shard, before a quorum will do. If searches
// pile up and none hears from all, a shard is stuck, and waiting would soon fill the slots.
func (f *front) cutoff(timeout time.Duration) time.Duration {
	f.mu.Lock()
	defer f.mu.Unlock()
	if brief := timeout / 50; len(f.slots) > 1+cap(f.slots)/2 && time.Since(f.lastWhole) > brief {
		return brief
	}
	return timeout / 2
}

func (f *front) search(ctx context.Context, q *query, there roster) (*answer, error) {
	if err := f.checkQuorum(there); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, q.timeout())
	defer cancel()
	o := order{*q, 1 + f.quorum}
	payload, err := json.Marshal(o)
	if err != nil {
		return nil, err
	}
	ranks := []int{there.front.ID()}
	for _, s := range there.shards {
		ranks = append(ranks, s.rank)
	}
	scope, err := collectives.OpenAmong(ctx, there.front, ranks, payload)
	if err != nil {
		return nil, err
	}
	defer scope.Leave(errAnswered)
	parts, err := collectives.Gather[float64](ctx, scope.Rank(), nil, scope.Opener(),
		collectives.Key("search"), collectives.Quorum(o.Quorum, f.cutoff(q.timeout()), nil))
	if err != nil {
		return nil, err
	}
	return f.merge(q.K, there.shards, parts[1:]), nil
}

// merge takes what each of the shards found, or nil.
func (f *front) merge(k int, shards []seat, parts [][]float64) *answer {
	f.mu.Lock()
	for _, s := range shards {
		f.lastShard = max(f.lastShard, s.shard)
	}
	if !slices.ContainsFunc(parts, func(part []float64) bool { return part == nil }) {
		f.lastWhole = time.Now()
	}
	answered := make([]bool, 1+f.lastShard)
	f.mu.Unlock()

	a := &answer{Neighbours: make([]neighbour, 0, k), AddedShards: len(answered) - 1 - f.shards}
	for i, pairs := range parts {
		answered[shards[i].shard] = pairs != nil
		for ; len(pairs) > 0; pairs = pairs[2:] {
			a.Neighbours = offer(a.Neighbours, k, neighbour{int(pairs[0]), pairs[1]})
		}
	}
	for shard := 1; shard < len(answered); shard++ {
		if !answered[shard] {
			a.Partial, a.MissingShards = true, append(a.MissingShards, shard)
		}
	}
	return a
}
