package scheduler

import (
	"strconv"
	"sync/atomic"

	"github.com/troupe-engine/troupe/internal/rounds/groups"
	"github.com/troupe-engine/troupe/internal/wiring/dispatch"
	"github.com/troupe-engine/troupe/internal/wiring/opcore"
	"github.com/troupe-engine/troupe/ops"
)

// A binding makes a stream's replicas part of a group that spans processes.
type binding struct {
	span   dispatch.Span // of the ops that need no round
	rounds atomic.Uint64
}

func (s *scheduler) Bind(stream *Stream, series groups.Series) {
	stream.queue.binding = &binding{span: dispatch.Span{Place: series.Place(), Series: series}}
}

// issueBound names a collective's round before anything can refuse the op, so
// that the n-th of every process meet whatever became of the earlier ones.
func (s *Stream) issueBound(call *ops.Call) (*task, dispatch.Job) {
	b := s.queue.binding
	if call.Op == nil || opsInside.Traits(call.Op).Kind != opcore.Collective || ops.Attr[int](call.Attrs, opcore.LevelAttr) > 0 {
		return s.issue(call, &b.span)
	}
	span := b.span
	span.Key = "op " + strconv.FormatUint(b.rounds.Add(1), 10)
	t, job := s.issue(call, &span)
	if t.device == nil {
		abortUnplaced(&span, t.failure.err)
	}
	return t, job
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
