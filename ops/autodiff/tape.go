package autodiff

import (
	"slices"
	"sync"

	"github.com/troupe-engine/troupe/internal/wiring/dispatch"
	"github.com/troupe-engine/troupe/internal/wiring/opcore"
	"github.com/troupe-engine/troupe/ops"
)

// A Tape is an [ops.Dispatcher] that records ops. It keeps their inputs and
// outputs alive until it is used up or dropped.
//
// It is safe for concurrent use. Across processes, every process calls
// [Tape.Gradient], and the n-th calls on a stream belong together: see [Key].
type Tape struct {
	next       ops.Dispatcher
	persistent bool
	key        string

	mu     sync.Mutex
	usedUp bool
	// meets says that the tape has seen a WatchShared or a collective, so that other
	// processes may count on this one in a backward pass.
	meets   bool
	records []record
	watched []end
	// tracked numbers what is watched, and all that was computed from it.
	tracked map[ops.Handle]int
	// varies holds what the tape knows better than the handles do.
	varies map[ops.Handle]opcore.Varies
	// witnesses holds the same for a graph's handles that may still vary.
	witnesses map[ops.Handle]ops.Handle
}

// A record is a call whose outputs are tracked.
type record struct {
	op              *ops.Op
	attrs           ops.Attrs
	inputs, outputs []ops.Handle
	from            []int // the number of each input, or untracked
	first           int   // the number of the first output; the others follow
	refused         bool
}

const untracked = -1

// An Option configures a tape.
type Option struct{ apply func(*Tape) }

// Persistent lets a tape answer [Tape.Gradient] more than once.
func Persistent() Option { return Option{func(t *Tape) { t.persistent = true }} }

// Key names a tape, so that processes may use several tapes in different orders, or
// at the same time. On a stream that is bound to a node, the n-th [Tape.Gradient] of
// the tapes with a key goes with the other processes' n-th with that key. Tapes with
// no key have the empty one. A key has at most 1,024 bytes.
func Key(key string) Option { return Option{func(t *Tape) { t.key = key }} }

// NewTape returns a tape that passes every op on to d.
func NewTape(d ops.Dispatcher, opts ...Option) *Tape {
	t := &Tape{next: d}
	for _, o := range opts {
		if o.apply != nil {
			o.apply(t)
		}
	}
	return t
}

// Watch makes the tape record, from now on, the ops that depend on sources. To
// watch a variable, pass its Handle.
func (t *Tape) Watch(sources ...ops.Handle) { t.watch(sources, false) }

// WatchShared is [Tape.Watch] for sources whose components the caller knows to
// be equal, such as the mirrored variables of a model. Each counts as one
// tensor, and so every replica gets the gradient from all of them.
//
// The replicas' losses add up. For the mean over a batch, divide each replica's
// sum by the size of the whole batch, as the example does.
func (t *Tape) WatchShared(sources ...ops.Handle) { t.watch(sources, true) }

func (t *Tape) watch(sources []ops.Handle, shared bool) {
	if t == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, h := range sources {
		if t.usedUp || h == (ops.Handle{}) {
			continue
		}
		t.track(h)
		if shared {
			t.noteVaries(h, opcore.Nowhere)
			t.meets = true
		}
		t.watched = append(t.watched, t.endOf(h))
	}
}

// Dispatch issues one op. The functions of package ops call it.
func (t *Tape) Dispatch(call ops.Call) []ops.Handle {
	if t == nil || t.next == nil {
		return ops.Apply(nil, call.Op, call.Attrs, call.Inputs...) // which names the mistake
	}
	if f := dispatch.FunctionOf(call.Op); f != nil {
		return f.Inline(t, call) // the backward pass needs the values inside it
	}
	outputs := t.next.Dispatch(call)
	refused := call.Check() != nil
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.usedUp && len(outputs) == call.Outputs() {
		t.meets = t.meets || isRound(call.Op, call.Attrs)
		if !refused {
			t.inferVaries(&call, outputs)
		}
		t.record(&call, outputs, refused)
	}
	return outputs
}

// record keeps a call that depends on what is tracked. It keeps a refused one
// too, whose inputs may be lost, so that its error reaches the gradients.
func (t *Tape) record(call *ops.Call, outputs []ops.Handle, refused bool) {
	if !refused && (!opsInside.Differentiable(call.Op, call.Attrs) || !slices.ContainsFunc(call.Inputs, t.isTracked)) {
		return
	}
	r := record{op: call.Op, attrs: call.Attrs, inputs: slices.Clone(call.Inputs), outputs: slices.Clone(outputs), first: len(t.tracked), refused: refused}
	r.from = make([]int, len(call.Inputs))
	for i, h := range call.Inputs {
		r.from[i] = t.number(h)
	}
	if slices.ContainsFunc(outputs, t.isTracked) {
		return // the dispatcher gave the result of an earlier call, which is on record
	}
	for _, h := range outputs {
		t.track(h)
	}
	if len(t.tracked) == r.first+len(outputs) {
		t.records = append(t.records, r)
	}
}

func (t *Tape) track(h ops.Handle) {
	if t.tracked == nil {
		t.tracked = map[ops.Handle]int{}
	}
	if !t.isTracked(h) {
		t.tracked[h] = len(t.tracked)
	}
}

func (t *Tape) isTracked(h ops.Handle) bool { return t.number(h) != untracked }

func (t *Tape) number(h ops.Handle) int {
	if n, ok := t.tracked[h]; ok {
		return n
	}
	return untracked
}
