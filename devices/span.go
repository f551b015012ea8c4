package devices

import (
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/rounds/groups"
	"github.com/troupe-engine/troupe/internal/wiring/dispatch"
	"github.com/troupe-engine/troupe/internal/wiring/opcore"
)

// A globalRanks says how a job's teams go on in other processes. Each team here is
// the ranks from first on, of size.
type globalRanks struct{ first, size int }

func (d *device) Spans(s *dispatch.Span) bool {
	return s.Processes > 1 && d.remotes == 0 && (!d.isParallel() || len(d.replicas) == s.Local)
}

// span makes j part of an op in several processes. Those count as one more
// level of nesting, the outermost.
func (j *job) span(s *dispatch.Span, level int) (err error) {
	d := j.device
	replicas := len(d.replicas)
	switch {
	case d.remotes > 0 && j.traits.Leveled:
		return errs.Invalid("a stream that is bound to a node cannot count the replicas of remote devices")
	case d.remotes > 0:
		return nil
	case level > 0 && !d.isParallel():
		return errs.Invalid("%s has no level %d: on a stream that is bound to a node its last is 0", d.short, level)
	case level > 0 && level > len(d.levels):
		return errs.Invalid("%s has no level %d: on a stream that is bound to a node its last is %d", d.short, level, len(d.levels))
	case level > 0:
		j.teams, err = d.at(level - 1)
		return err
	case level < opcore.AllLevels:
		_, err = d.at(level)
		return err
	case d.isParallel() && replicas != s.Local:
		if !j.traits.Leveled {
			return nil
		}
		return errs.Invalid("the device has %d replicas, but this process joined with %d ranks: set cluster.Config.Local to %d", replicas, s.Local, replicas)
	case d.isParallel() && level == 0 && s.Size != s.Fewest*s.Processes:
		return errs.Invalid("no op can run along level 0: the processes differ in their number of ranks")
	}

	whole := d.isParallel() && level == opcore.AllLevels || s.Size == s.Processes
	if j.global = (globalRanks{s.First, s.Size}); !whole {
		j.global, j.teams = globalRanks{s.Process, s.Processes}, &d.apart
	}
	if j.traits.Kind != opcore.Collective {
		return nil
	}
	if s.Layout != "" {
		own := *j.traits
		own.Layout, j.traits = s.Layout, &own
	}
	j.rounds = make([]groups.Scope, len(j.teams.teams))
	for i := range j.rounds {
		if whole {
			j.rounds[i] = s.Series.Round(s.Key, s.First, s.Local)
		} else {
			j.rounds[i] = s.Series.Across(s.Key, i)
		}
	}
	return nil
}

func (j *job) Abandon(cause error) {
	if j.global.size == 0 && j.remote == nil || !j.claim() {
		return
	}
	if j.remote != nil {
		j.remote.cancel(cause)
	}
	j.abortRounds(cause, func(error) {})
}
