package nn

import "github.com/troupe-engine/troupe/ops"

// An Embedding is a table with a row of Weight for each id.
type Embedding struct {
	_ [0]func() // not comparable, so that any field can be added

	Weight ops.Variable
}

// NewEmbedding makes the parameter "weight", of shape [ids width]. It starts as [Normal](1).
func NewEmbedding(p *Params, ids, width int, opts ...Option) Embedding {
	return Embedding{Weight: p.New("weight", settings{weight: Normal(1)}.with(opts).weight, ids, width)}
}

// Apply takes integers of any shape to their rows, [... width]. An id out of range is an error.
func (e Embedding) Apply(d ops.Dispatcher, ids ops.Handle) ops.Handle {
	return ops.Gather(d, e.Weight.Read(d), ids, 0)
}
