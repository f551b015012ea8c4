package graph

import (
	"slices"

	"github.com/troupe-engine/troupe/internal/wiring/seal"
	"github.com/troupe-engine/troupe/ops"
)

// Internal is how other packages of this module compile part of a graph. Programs
// cannot call it, and it is outside the promise of compatibility.
func Internal(seal.Key) inner { return inner{} }

type inner struct{}

// Extract makes a function of the part of g that fetches and targets need. It
// sorts feeds into the order of the function's parameters.
func (inner) Extract(g *Graph, feeds, fetches, targets []ops.Handle, options []Option) (*Function, error) {
	if err := g.checkOwn(feeds); err != nil {
		return nil, err
	}
	slices.SortFunc(feeds, func(a, b ops.Handle) int { return valueOf(a).number() - valueOf(b).number() })
	part, err := g.extract(feeds, slices.Concat(fetches, targets))
	if err != nil {
		return nil, err
	}
	results := part.all(fetches)
	if len(results) == 0 {
		results = append(results, ops.Scalar(part.graph.Named("done"), true))
	}
	return part.graph.seal("session", part.all(feeds), results, part.all(targets), options)
}

// opsInside is the side of package ops that only this module sees.
var opsInside = ops.Internal(seal.Key{})
