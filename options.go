package troupe

import (
	"log/slog"
	"time"

	"github.com/troupe-engine/troupe/internal/errs"
)

// An Option configures an engine. [New] refuses a bad one.
type Option struct{ apply func(*config) }

type config struct {
	cpus         int
	logger       *slog.Logger
	roundTimeout time.Duration
	scopeLimit   int
}

// WithCPUs sets the number of CPU devices, from 1 to 4,096. The default is
// GOMAXPROCS. Each runs one kernel at a time, and is not tied to a core.
func WithCPUs(n int) Option { return Option{func(c *config) { c.cpus = n }} }

// WithLogger sends the engine's diagnostics to logger. The default, and nil, is
// to log nothing.
func WithLogger(logger *slog.Logger) Option { return Option{func(c *config) { c.logger = logger }} }

// WithRoundTimeout sets how long a collective whose context has no deadline
// waits for the other ranks. The default is 5 minutes, and 0 waits for ever.
func WithRoundTimeout(d time.Duration) Option { return Option{func(c *config) { c.roundTimeout = d }} }

// WithScopeLimit sets how many scopes, such as calls of Run, may be open in one
// group. The default is 4,096. One more is [ErrResourceExhausted].
func WithScopeLimit(n int) Option { return Option{func(c *config) { c.scopeLimit = n }} }

func (c *config) check() error {
	switch {
	case c.roundTimeout < 0:
		return errs.Invalid("the round timeout cannot be negative, and is %v", c.roundTimeout)
	case c.scopeLimit < 1:
		return errs.Invalid("the scope limit must be at least 1, not %d", c.scopeLimit)
	}
	return nil
}
