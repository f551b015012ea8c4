package graph

import (
	"fmt"
	"sync"

	"github.com/troupe-engine/troupe/internal/errs"
)

// guarded runs a user's function, which may panic or call runtime.Goexit. An
// error says that such a crash happened in what.
func guarded(what string, f func() error) (err error) {
	var running sync.WaitGroup
	running.Go(func() {
		errs.Guard(func() error { err = f(); return nil }, func(crash error) {
			if crash != nil {
				err = fmt.Errorf("%s: %w", what, crash)
			}
		})
	})
	running.Wait()
	return err
}
