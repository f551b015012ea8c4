package scheduler

import (
	"errors"
	"sync/atomic"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/wiring/opcore"
)

// A mistake is an invalid argument that a device found, such as a shape error. It
// names the line that issued the op. That is looked up only after the op has been
// launched, so that one which has succeeded by then pays nothing.
type mistake struct {
	err  error
	site atomic.Pointer[opcore.Site]
}

func (m *mistake) Error() string { return m.err.Error() + m.site.Load().Suffix() }
func (m *mistake) Unwrap() error { return m.err }

// locatable returns err as a mistake, if it is one.
func locatable(err error) error {
	if errors.Is(err, errs.InvalidArgument) && !errors.As(err, new(abandonment)) {
		return &mistake{err: err}
	}
	return err
}

// sign gives t's failure a site. One that has come from an input is not t's mistake,
// unless t ends a call, which answers for its steps. The caller holds the lock.
func (t *issuedOp) sign(site *opcore.Site) {
	if m, ok := t.failure.err.(*mistake); ok && (t.phase != doomed || t.endsCall()) {
		m.site.CompareAndSwap(nil, site)
	}
}

// mayBeMistaken reports whether t is pending, or has failed on its device.
func (t *issuedOp) mayBeMistaken() bool {
	return !t.done.Load() || t.failure != nil && t.device != nil
}

// locate tells t where it was issued.
func (t *issuedOp) locate(site *opcore.Site) {
	t.queue.mu.Lock()
	defer t.queue.mu.Unlock()
	if !t.done.Load() {
		t.site = site
	} else if t.failure != nil {
		t.sign(site)
	}
}
