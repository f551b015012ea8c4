package scheduler

import (
	"strconv"
	"sync"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/rounds/groups"
	"github.com/troupe-engine/troupe/internal/wiring/dispatch"
	"github.com/troupe-engine/troupe/internal/wiring/opcore"
	"github.com/troupe-engine/troupe/ops"
)

// maxKeys bounds the different keys of one stream, which has a count for each.
const maxKeys = 1 << 20

var errTooManyKeys = errs.New(errs.ResourceExhausted, "the stream's collectives have used %d different keys: use keys again, or make a new stream", maxKeys)

// A binding makes a stream's replicas part of a group that spans processes.
//
// Ops start in any order, so each round gets a key of its own when its op is
// issued, and before anything can refuse the op. Then the n-th rounds of a key
// meet whatever became of the earlier ones.
type binding struct {
	span dispatch.Span // of the ops that need no round

	mu    sync.Mutex
	turns map[string]uint64 // taken so far, by key or by series of gradients
}

func (s *scheduler) Bind(stream *Stream, series groups.Series, number int) {
	stream.queue.name = "bound stream " + strconv.Itoa(number)
	stream.queue.binding = &binding{span: dispatch.Span{Place: series.Place(), Series: series}, turns: map[string]uint64{}}
}

// turn names the next turn of key. With an error, the caller must abort it.
func (b *binding) turn(key string) (name string, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	n := b.turns[key] + 1
	if n == 1 && key != "" && len(b.turns) >= maxKeys {
		err = errTooManyKeys
	} else {
		b.turns[key] = n
	}
	if key == "" {
		return "op " + strconv.FormatUint(n, 10), err
	}
	return key + " #" + strconv.FormatUint(n, 10), err
}

// roundFor names the round of a collective that has key as its attribute.
func (b *binding) roundFor(key string) (*dispatch.Span, error) {
	span := b.span
	var err error
	switch series, label, isGradient := opcore.SplitGradientKey(key); {
	case !isGradient:
		span.Key, err = b.turn(key)
	case label == "": // it meets the first round of a compiled gradient too, and fails it
		span.Gradient, err = b.turn(series)
		return span.Of(dispatch.RoundID{Gradient: true}), err
	default:
		b.mu.Lock()
		span.Key = series + " after " + strconv.FormatUint(b.turns[series], 10) + ": " + label
		b.mu.Unlock()
	}
	return &span, err
}

func (s *Stream) issueBound(call *ops.Call) (*issuedOp, dispatch.Job) {
	q := s.queue
	if call.Op != nil && opsInside.Traits(call.Op).Guards {
		return q.guard(call), nil
	}
	if !opsInside.SpansProcesses(call.Op, call.Attrs) {
		return s.issue(call, &q.binding.span)
	}
	var t *issuedOp
	var job dispatch.Job
	span, err := q.binding.roundFor(ops.Attr[string](call.Attrs, opcore.KeyAttr))
	if err != nil {
		t = q.refuse(err)
	} else {
		t, job = s.issue(call, span)
	}
	if t.device == nil {
		abortUnplaced(span, t.failure.err)
	}
	t.identity = &opcore.Identity{Name: span.Key}
	return t, job
}

// guard issues an op that gives its first input. If that fails, it cancels the
// ops behind the other inputs, whose rounds nobody else may ever come to.
func (q *queue) guard(call *ops.Call) *issuedOp {
	j := &junction{name: call.Op.Name(), varies: make([]opcore.Varies, 1)}
	for _, h := range call.Inputs[1:] {
		if node, _ := opcore.Handle(h).Node(); node != nil {
			if t, ok := node.(*issuedOp); ok && t.queue == q {
				j.parts = append(j.parts, t)
			}
		}
	}
	call.Inputs = call.Inputs[:1]
	if refused := q.vet(call); refused != nil {
		j.queue = q
		j.Abandon(refused.failure.err)
		return refused
	}
	node, output := opcore.Handle(call.Inputs[0]).Node()
	j.Device = node.(*issuedOp).Holder(output)
	return j.submit(q, *call)
}

// abortUnplaced aborts every round that a refused op may have been meant for.
func abortUnplaced(span *dispatch.Span, cause error) {
	span.Series.Round(span.Key, span.First, span.Local).Abort(-1, cause, func(error) {})
	if span.Size > span.Processes {
		for i := range span.Fewest {
			span.Series.Across(span.Key, i).Abort(-1, cause, func(error) {})
		}
	}
}
