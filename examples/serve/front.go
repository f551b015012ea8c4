package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/collectives"
)

const maxBodyBytes = 128 << 10

// A front turns requests into scopes.
type front struct {
	settings
	rank  *collectives.Rank
	slots chan struct{}
}

// serveHTTP returns once stopping has ended and the requests in flight are answered.
func serveHTTP(ctx, stopping context.Context, s settings, r *collectives.Rank, metrics, recorder http.Handler) error {
	if err := collectives.Barrier(ctx, r); err != nil { // every shard has loaded
		return err
	}
	listener, err := net.Listen("tcp", s.addr)
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.Handle("POST /search", &front{s, r, make(chan struct{}, s.inFlight)})
	mux.Handle("GET /metrics", metrics)
	mux.Handle("GET /debug/troupe", recorder)
	server := &http.Server{Handler: mux, ReadTimeout: drainLimit - maxTimeout, WriteTimeout: drainLimit, IdleTimeout: time.Minute}
	served := make(chan error, 1)
	go func() { served <- server.Serve(listener) }()
	fmt.Printf("serving %d vectors in %d shards at http://%s\n", s.vectors, s.shards, listener.Addr())

	select {
	case err := <-served:
		return errors.Join(err, server.Close())
	case <-ctx.Done():
	case <-stopping.Done():
		fmt.Println("draining")
	}
	err = errors.Join(server.Shutdown(ctx), server.Close())
	<-served
	return err
}

func (f *front) ServeHTTP(w http.ResponseWriter, r *http.Request) {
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
	found, err := f.search(r.Context(), &q)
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

// search waits for every shard during half of the query's time, and from then on
// only for a quorum.
func (f *front) search(ctx context.Context, q *query) (*answer, error) {
	ctx, cancel := context.WithTimeout(ctx, q.timeout())
	defer cancel()
	payload, err := json.Marshal(q)
	if err != nil {
		return nil, err
	}
	scope, err := collectives.Open(ctx, f.rank, payload)
	if err != nil {
		return nil, err
	}
	defer scope.Leave(errAnswered)
	parts, err := collectives.Gather[float64](ctx, scope.Rank(), nil, frontRank,
		collectives.Key("search"), collectives.Quorum(1+f.quorum, q.timeout()/2, nil))
	if err != nil {
		return nil, err
	}

	a := &answer{Neighbours: make([]neighbour, 0, q.K)}
	for shard := 1; shard < len(parts); shard++ {
		if parts[shard] == nil {
			a.Partial, a.MissingShards = true, append(a.MissingShards, shard)
		}
		for pairs := parts[shard]; len(pairs) > 0; pairs = pairs[2:] {
			a.Neighbours = offer(a.Neighbours, q.K, neighbour{int(pairs[0]), pairs[1]})
		}
	}
	return a, nil
}
