package collectives

import (
	"context"
	"fmt"
	"math/bits"
	"reflect"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/rounds/round"
)

// A Reducer combines values of any Go type. All ranks must pass equivalent ones.
// An error, panic or runtime.Goexit in one of its functions fails that round.
//
// The functions get no context, because a round that all ranks have reached is no
// longer cancelled: a cancel and Close wait for them. So they should only compute.
type Reducer[T any] struct {
	// Merge combines the values of two runs of ranks, the lower run first, in
	// the same tree as the built-in ops. It must not change its arguments.
	Merge func(a, b T) (T, error)
	// Encode and Decode carry a value between processes. A group that lies in
	// one process does not call them.
	Encode func(T) ([]byte, error)
	Decode func([]byte) (T, error)
}

// AllReduceValue merges every rank's value, and returns the result to all. Ranks
// in one process get the same value, so they must not change what it points to.
func AllReduceValue[T any](ctx context.Context, r *Rank, value T, reducer Reducer[T], opts ...Option) (T, error) {
	return reduceValue(ctx, r, round.AllReduceValue, value, reducer, 0, opts)
}

// ReduceValue merges every rank's value. It returns the result to the root, and
// the zero value to the others.
func ReduceValue[T any](ctx context.Context, r *Rank, value T, reducer Reducer[T], root int, opts ...Option) (T, error) {
	return reduceValue(ctx, r, round.ReduceValue, value, reducer, root, opts)
}

// Between processes the encoded values are gathered, and then merged by the callers.
var (
	_ = define(round.AllReduceValue, definition{Collective: allGatherMoves, commit: (*groupActor).mergeValues})
	_ = define(round.ReduceValue, definition{Collective: gatherMoves, commit: (*groupActor).mergeValues})
)

// A valueCall is one rank's value and reducer, with the type hidden.
type valueCall struct {
	value  any // a *T, so that a nil interface value is no special case
	merge  func(values []any) (any, error)
	result any
}

func reduceValue[T any](ctx context.Context, r *Rank, kind round.Kind, value T, reducer Reducer[T], root int, opts []Option) (T, error) {
	var none T
	c, err := r.begin(kind, opts)
	if err != nil {
		return none, err
	}
	c.Type = reflect.TypeFor[T]().String()
	c.setRoot(root, r.size)
	if reducer.Merge == nil {
		c.refuse(errs.Invalid("the reducer has no Merge function"))
	}
	if r.group.network != nil {
		return reducer.reduceAcross(ctx, r, c, value)
	}
	v := &valueCall{value: &value, merge: reducer.mergeHidden}
	c.value = v
	if err := r.do(ctx, c); err != nil || kind == round.ReduceValue && r.id != root {
		return none, err
	}
	return *v.result.(*T), nil
}

func (reducer Reducer[T]) mergeHidden(hidden []any) (any, error) {
	values := make([]T, len(hidden))
	for i, h := range hidden {
		v, ok := h.(*T)
		if !ok { // the round compared only the names
			return nil, errs.New(ErrMismatch, "%v: they brought different types named %v", ErrMismatch, reflect.TypeFor[T]())
		}
		values[i] = *v
	}
	result, err := reducer.mergeTree(values)
	return &result, err
}

func (reducer Reducer[T]) mergeTree(values []T) (T, error) {
	if len(values) == 1 {
		return values[0], nil
	}
	split := 1 << (bits.Len(uint(len(values)-1)) - 1)
	low, err := reducer.mergeTree(values[:split])
	if err != nil {
		return low, err
	}
	high, err := reducer.mergeTree(values[split:])
	if err != nil {
		return high, err
	}
	return reducer.Merge(low, high)
}

// reduceAcross gathers the encoded values, and merges them where they are wanted.
// A rank's own is decoded too, so that all merge the same inputs.
func (reducer Reducer[T]) reduceAcross(ctx context.Context, r *Rank, c *call, value T) (T, error) {
	var none, result T
	if reducer.Encode == nil || reducer.Decode == nil {
		c.refuse(errs.Invalid("across processes a reducer needs Encode and Decode functions"))
	} else if err := errs.Isolate("the reducer", func() (err error) { c.Src, err = reducer.Encode(value); return err }); err != nil {
		c.refuse(fmt.Errorf("encoding: %w", err))
	}
	c.Part = r.size // as in a Gather
	kind, key := c.Kind, c.Key
	parts, err := r.fetch(ctx, c)
	if err != nil || parts == nil {
		return none, err
	}
	err = errs.Isolate("the reducer", func() (err error) {
		var values []T
		for rank, part := range parts {
			if part == nil {
				continue
			}
			v, err := reducer.Decode(part)
			if err != nil {
				return fmt.Errorf("decoding the value of rank %d: %w", rank, err)
			}
			values = append(values, v)
		}
		result, err = reducer.mergeTree(values)
		return err
	})
	if err != nil {
		return none, newRoundError(kind, key, mergeFailure(err))
	}
	return result, nil
}

func mergeFailure(err error) *round.Failure {
	if err == nil {
		return nil
	}
	return &round.Failure{Rank: round.Nobody, Cause: fmt.Errorf("merging: %w", err)}
}

// mergeValues runs the root's reducer, off the actor because it is the user's code.
func (a *groupActor) mergeValues(committed []*round.Call, _ *round.Call) {
	calls, values := make([]*call, len(committed)), make([]any, len(committed))
	var merge func([]any) (any, error)
	for i, c := range committed {
		calls[i] = ownerOf(c)
		values[i] = calls[i].value.value
		if c.Rank == c.Root {
			merge = calls[i].value.merge
		}
	}
	var result any
	work := func() (err error) {
		result, err = merge(values)
		return err
	}
	a.group.busy.Add(1)
	a.group.background(func() {
		errs.Guard(work, func(err error) {
			defer a.group.busy.Done()
			failure := mergeFailure(err)
			for _, c := range calls {
				c.value.result = result
				c.finish(failure)
			}
		})
	})
}
