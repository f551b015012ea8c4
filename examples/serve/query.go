package main

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"
)

// Limits of a query.
const (
	maxK           = 1000
	maxCoordinate  = 1e6
	defaultTimeout = time.Second
	maxTimeout     = 5 * time.Second
)

// A query is the body of a request.
type query struct {
	Vector    []float32 `json:"vector"`
	K         int       `json:"k"`
	TimeoutMS int64     `json:"timeout_ms,omitempty"`
}

type answer struct {
	Neighbours    []neighbour `json:"neighbours"`
	Partial       bool        `json:"partial"`
	MissingShards []int       `json:"missing_shards,omitempty"`
	AddedShards   int         `json:"added_shards,omitempty"` // since the service began
}

type neighbour struct {
	ID              int     `json:"id"`
	SquaredDistance float64 `json:"squared_distance"`
}

func (q *query) check(dim int) error {
	switch {
	case len(q.Vector) != dim:
		return fmt.Errorf("the vector must have %d numbers, not %d", dim, len(q.Vector))
	case slices.ContainsFunc(q.Vector, func(x float32) bool { return math.Abs(float64(x)) > maxCoordinate }):
		return errors.New("the vector's numbers must be between -1e6 and 1e6")
	case q.K < 1 || q.K > maxK:
		return fmt.Errorf("k must be from 1 to %d, not %d", maxK, q.K)
	case q.TimeoutMS < 0 || q.TimeoutMS > maxTimeout.Milliseconds():
		return fmt.Errorf("timeout_ms must be from 1 to %d, not %d", maxTimeout.Milliseconds(), q.TimeoutMS)
	}
	return nil
}

func (q *query) timeout() time.Duration {
	return cmp.Or(time.Duration(q.TimeoutMS)*time.Millisecond, defaultTimeout)
}

// nearer breaks ties by id, so the answer does not depend on the sharding.
func nearer(a, b neighbour) int {
	return cmp.Or(cmp.Compare(a.SquaredDistance, b.SquaredDistance), cmp.Compare(a.ID, b.ID))
}

// offer returns the k nearest of n and of best, which is in order.
func offer(best []neighbour, k int, n neighbour) []neighbour {
	if len(best) == k {
		if n.SquaredDistance > best[k-1].SquaredDistance || nearer(n, best[k-1]) > 0 {
			return best
		}
		best = best[:k-1]
	}
	at, _ := slices.BinarySearchFunc(best, n, nearer)
	return slices.Insert(best, at, n)
}
