package scheduler

import (
	"cmp"
	"maps"
	"slices"

	"github.com/troupe-engine/troupe/internal/observe/snapshot"
)

func (s *scheduler) Snapshot() (streams []snapshot.Stream) {
	s.mu.Lock()
	busy := slices.Collect(maps.Keys(s.busy))
	s.mu.Unlock()
	slices.SortFunc(busy, func(a, b *queue) int { return cmp.Compare(a.lane, b.lane) })
	for _, q := range busy {
		stream := snapshot.Stream{ID: q.lane, Started: map[string]int{}}
		q.mu.Lock()
		for t := q.head; t != nil; t = t.next {
			if t.phase == started {
				stream.Started[t.device.Name()]++
			} else {
				stream.Waiting++
			}
		}
		q.mu.Unlock()
		streams = append(streams, stream)
	}
	return streams
}
