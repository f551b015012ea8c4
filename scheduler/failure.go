package scheduler

import (
	"errors"
	"fmt"
	"slices"
)

// keptFailures is how many errors a stream remembers for Sync.
const keptFailures = 8

// A failure is shared by the op that failed and, within one stream, the ops
// that depend on it, so that Sync reports it once.
type failure struct {
	err     error
	owner   *queue
	refused bool // at issue

	// Guarded by the owner's lock.
	logged bool
	read   bool
	period uint64 // of the log that it entered
}

// within returns f as a failure of q. A stream that uses a failed handle of
// another has an op that failed, and its own Sync must say so.
func (f *failure) within(q *queue) *failure {
	if f.owner == q {
		return f
	}
	return &failure{err: f.err, owner: q, refused: f.refused}
}

// deliver returns the error to someone who asked a handle for it. For a
// refusal that is as good as an error returned by the call.
func (f *failure) deliver() error {
	if f.refused {
		f.owner.mu.Lock()
		f.owner.failures.forget(f)
		f.owner.mu.Unlock()
	}
	return f.err
}

// refuse returns an op that will not be run.
func (q *queue) refuse(err error) *issuedOp {
	return q.refuseWith(&failure{err: err, owner: q, refused: true})
}

// refuseLike is refuse for an op whose input was refused.
func (q *queue) refuseLike(input *issuedOp) *issuedOp { return q.refuseWith(input.failure.within(q)) }

func (q *queue) refuseWith(f *failure) *issuedOp {
	t := &issuedOp{queue: q, failure: f}
	t.done.Store(true)
	q.mu.Lock()
	defer q.mu.Unlock()
	q.failures.add(f)
	return t
}

// A failureLog holds the failures since the last Sync.
type failureLog struct {
	kept    []*failure
	dropped int
	period  uint64
}

func (l *failureLog) add(f *failure) {
	if f.logged || errors.As(f.err, new(abandonment)) {
		return
	}
	f.logged, f.period = true, l.period
	if len(l.kept) < keptFailures {
		l.kept = append(l.kept, f)
	} else {
		l.dropped++
	}
}

func (l *failureLog) forget(f *failure) {
	if f.read || f.period != l.period {
		return
	}
	f.read = true
	if i := slices.Index(l.kept, f); i >= 0 {
		l.kept = slices.Delete(l.kept, i, i+1)
	} else {
		l.dropped--
	}
}

func (l *failureLog) take() failureLog {
	taken := *l
	*l = failureLog{period: l.period + 1}
	return taken
}

func (l *failureLog) report() error {
	if len(l.kept) == 1 && l.dropped == 0 {
		return l.kept[0].err
	}
	var all []error
	for _, f := range l.kept {
		all = append(all, f.err)
	}
	if l.dropped > 0 {
		all = append(all, fmt.Errorf("%d more ops failed, and only their handles have the errors", l.dropped))
	}
	return errors.Join(all...)
}
