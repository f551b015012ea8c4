package mesh

import (
	"context"

	"github.com/troupe-engine/troupe/internal/rounds/groups"
)

// BeginWork is that of netround.Machine. It returns the context for the work's calls.
func (m *Mesh) BeginWork(ctx context.Context, failed func(process int, cause error)) context.Context {
	m.group.Tell(func() { m.machine.BeginWork(failed) })
	return groups.WithWork(ctx, (*network)(m))
}

// EndWork is that of netround.Machine.
func (m *Mesh) EndWork(cause error) { m.group.Tell(func() { m.machine.EndWork(cause) }) }
