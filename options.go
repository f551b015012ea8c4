package troupe

import (
	"log/slog"
	"time"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/observe"
)

// An Option configures an engine. [New] refuses a bad one.
type Option struct{ apply func(*config) }

type config struct {
	cpus          int
	roundTimeout  time.Duration
	scopeLimit    int
	memoryLimit   int64
	observe       observe.Config
	profileLabels bool
}

// WithCPUs sets the number of CPU devices, from 1 to 4,096. The default is
// GOMAXPROCS. Each runs one kernel at a time, and is not tied to a core.
func WithCPUs(n int) Option { return Option{func(c *config) { c.cpus = n }} }

// WithLogger sends the engine's diagnostics to logger: failures at Warn, and
// every op and round at Debug. Its handler is called on the engine's goroutines,
// so it should not block. The default, and nil, is to log nothing.
func WithLogger(logger *slog.Logger) Option {
	return Option{func(c *config) { c.observe.Logger = logger }}
}

// WithRoundTimeout sets how long a collective whose context has no deadline
// waits for the other ranks. The default is 5 minutes, and 0 waits for ever.
func WithRoundTimeout(d time.Duration) Option { return Option{func(c *config) { c.roundTimeout = d }} }

// WithScopeLimit sets how many scopes, such as calls of Run, may be open in one
// group. The default is 4,096. One more is [ErrResourceExhausted].
func WithScopeLimit(n int) Option { return Option{func(c *config) { c.scopeLimit = n }} }

// WithMemoryLimit sets how many bytes the results of the engine's ops may take on its CPUs,
// while anything points to them. An op that does not fit, even after a call of [runtime.GC],
// fails with [ErrResourceExhausted]. The default, and 0, is no limit but the container's.
func WithMemoryLimit(bytes int64) Option { return Option{func(c *config) { c.memoryLimit = bytes }} }

func (c *config) check() error {
	switch {
	case c.roundTimeout < 0:
		return errs.Invalid("the round timeout cannot be negative, and is %v", c.roundTimeout)
	case c.memoryLimit < 0:
		return errs.Invalid("the memory limit cannot be negative, and is %d", c.memoryLimit)
	case c.scopeLimit < 1:
		return errs.Invalid("the scope limit must be at least 1, not %d", c.scopeLimit)
	case c.observe.Entries < 0 || c.observe.Entries > maxRecorded:
		return errs.Invalid("the flight recorder keeps from 0 to %d entries, not %d", maxRecorded, c.observe.Entries)
	}
	return nil
}
