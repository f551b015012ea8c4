package ranktest

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/collectives"
)

var reducers = topic{
	name: "reducers",
	everywhere: []func(*fixture){
		reducersFollowTheTree, valuesMayBeLargeOrNil, valueTypesMustAgree, aFailedMergeCostsOneRound,
		onlyOtherProcessesNeedACodec, aSlowMergeHoldsUpNoOtherRound,
	},
	oneProcess: []func(*fixture){typesThatShareANameMismatch, aCancelWaitsForACommittedRound},
}

func merging(reducer collectives.Reducer[string], want string, opts ...collectives.Option) rankFunc {
	return func(ctx context.Context, r *rank) error {
		got, err := collectives.AllReduceValue(ctx, r, fmt.Sprint(r.ID()), reducer, opts...)
		return expect(err, got, want)
	}
}

func reducersFollowTheTree(f *fixture) {
	for size, want := range map[int]string{
		1: "0", 3: "((0+1)+2)", 5: "(((0+1)+(2+3))+4)", 7: "(((0+1)+(2+3))+((4+5)+6))",
	} {
		w := f.world(size)
		w.all(merging(bracketer, want))
		for root := range size {
			w.all(func(ctx context.Context, r *rank) error {
				got, err := collectives.ReduceValue(ctx, r, fmt.Sprint(r.ID()), bracketer, root)
				if r.ID() != root {
					return expect(err, got, "")
				}
				return expect(err, got, want)
			})
		}
	}
}

// nothings merges nil interface values.
var nothings = collectives.Reducer[error]{
	Merge:  func(a, b error) (error, error) { return errors.Join(a, b), nil },
	Encode: func(error) ([]byte, error) { return nil, nil },
	Decode: func([]byte) (error, error) { return nil, nil },
}

func mergingNothing(ctx context.Context, r *rank) error {
	got, err := collectives.AllReduceValue(ctx, r, nil, nothings)
	return expect(err, got, nil)
}

func valuesMayBeLargeOrNil(f *fixture) {
	w, values := f.world(3), []string{strings.Repeat("a", 300_000), "", strings.Repeat("c", 70_000)}
	w.all(func(ctx context.Context, r *rank) error {
		got, err := collectives.AllReduceValue(ctx, r, values[r.ID()], bracketer)
		return expect(err, got == tree(values, bracket), true)
	})
	w.all(mergingNothing)
}

func valueTypesMustAgree(f *fixture) {
	w := f.world(3)
	w.allFail(except(1, mergingNothing, merging(bracketer, "")), collectives.ErrMismatch, "(string)", "(error)")
	w.works()
}

// breakages are the ways in which a user's function can go wrong.
var breakages = []struct {
	happen func() error
	kind   error
	says   string
}{
	{func() error { return errCause }, troupe.ErrNotFound, errCause.Error()},
	{func() error { crashes["panic: boom"](); return nil }, troupe.ErrInternal, "panic: boom"},
	{func() error { crashes["runtime.Goexit"](); return nil }, troupe.ErrInternal, "runtime.Goexit"},
}

func aFailedMergeCostsOneRound(f *fixture) {
	w := f.world(3)
	for _, breakage := range breakages {
		for _, failsAt := range []string{"1", "2"} { // the first merge, and the last
			broken := bracketer
			broken.Merge = func(a, b string) (string, error) {
				if b == failsAt {
					return "", breakage.happen()
				}
				return bracket(a, b), nil
			}
			w.allFail(merging(broken, ""), breakage.kind, breakage.says)
			w.all(merging(bracketer, bracketed(3)))
		}
	}
}

func onlyOtherProcessesNeedACodec(f *fixture) {
	w := f.world(2)
	check := func(reducer collectives.Reducer[string], kind error, says string) {
		f.Helper()
		if f.OneProcess {
			w.all(merging(reducer, "(0+1)"))
		} else {
			w.allFail(merging(reducer, ""), kind, says)
		}
		w.works()
	}
	check(collectives.Reducer[string]{Merge: bracketer.Merge}, troupe.ErrInvalidArgument, "Encode")
	for _, breakage := range breakages {
		badEncode, badDecode := bracketer, bracketer
		badEncode.Encode = func(string) ([]byte, error) { return nil, breakage.happen() }
		badDecode.Decode = func([]byte) (string, error) { return "", breakage.happen() }
		check(badEncode, breakage.kind, breakage.says)
		check(badDecode, breakage.kind, breakage.says)
	}
}

// heldMerge starts a round on both ranks of w, and returns once it is inside Merge.
func (w world) heldMerge(ctx context.Context) (pending []*collectives.Pending, release func()) {
	entered, enter := context.WithCancel(w.f.ctx)
	released, release := context.WithCancel(w.f.ctx)
	held := bracketer
	held.Merge = func(a, b string) (string, error) {
		enter()
		<-released.Done()
		return bracket(a, b), nil
	}
	call := merging(held, "(0+1)", collectives.Key("held"))
	pending = []*collectives.Pending{w.start(ctx, 0, call), w.start(ctx, 1, call)}
	w.f.ended(entered)
	return pending, release
}

func aSlowMergeHoldsUpNoOtherRound(f *fixture) {
	w := f.world(2)
	pending, release := w.heldMerge(f.ctx)
	w.works()
	w.all(merging(bracketer, "(0+1)"))
	release()
	f.ok(convert(pending, f.wait)...)
}

func typesThatShareANameMismatch(f *fixture) {
	w := f.world(2)
	w.allFail(func(ctx context.Context, r *rank) error {
		if r.ID() == 0 {
			type twin int
			return mergeZero[twin](ctx, r)
		}
		type twin string
		return mergeZero[twin](ctx, r)
	}, collectives.ErrMismatch, "twin")
	w.works()
}

func mergeZero[T any](ctx context.Context, r *rank) error {
	var zero T
	return second(collectives.AllReduceValue(ctx, r, zero, collectives.Reducer[T]{Merge: func(a, _ T) (T, error) { return a, nil }}))
}

func aCancelWaitsForACommittedRound(f *fixture) {
	ctx, cancel := context.WithCancel(f.ctx)
	pending, release := f.world(2).heldMerge(ctx)
	cancel()
	f.stillWaits(pending[0])
	release()
	f.ok(convert(pending, f.wait)...)
}
