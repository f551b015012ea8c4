package nn

import (
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/wiring/seal"
	"github.com/troupe-engine/troupe/ops"
)

var opsInside = ops.Internal(seal.Key{})

// Pieces is one tensor whose last axis is divided among all the replicas, as [ops.Split]
// divides it. Pieces of different rows would look the same, and a [RowParallel] would add them
// up. So they come only from [Split] and [ColumnParallel.Apply], which check the whole rows.
type Pieces struct {
	_   [0]func() // not comparable, so that any field can be added
	own ops.Handle
}

// Split divides x along its last axis. An x that differs between replicas, as a split batch
// does, is an invalid argument.
func Split(d ops.Dispatcher, x ops.Handle) Pieces {
	return piecesFrom(d, x, ops.Split(d, x, -1), "nn.Split")
}

// piecesFrom takes each replica's own piece, and the input that it was computed from.
func piecesFrom(d ops.Dispatcher, input, own ops.Handle, maker string) Pieces {
	alike := opsInside.AssertAlike(d, input, maker+" needs the same input on every replica: do not also split the batch")
	return Pieces{own: ops.After(d, own, alike)}
}

// Handle returns on each replica its own piece.
func (p Pieces) Handle() ops.Handle { return p.own }

// Map has each replica apply f, such as an activation, to its own piece. f may use other
// pieces too, by their handles. It must leave each row in its place, and a result with
// another shape before the last axis is an invalid argument. An f that works along a row, such
// as [ops.Softmax], sees only this replica's columns, so its result depends on how many there are.
func (p Pieces) Map(d ops.Dispatcher, f func(d ops.Dispatcher, piece ops.Handle) ops.Handle) Pieces {
	if f == nil {
		return Pieces{own: ops.Fail(d, errs.Invalid("the function to map is nil"))}
	}
	y := f(d, p.own)
	got, want := rowsOf(d, y), rowsOf(d, p.own)
	// The counts come first, since Equal would broadcast.
	got = ops.After(d, got, ops.Assert(d, ops.Equal(d, ops.Size(d, got), ops.Size(d, want)), "Pieces.Map must keep the number of axes"))
	same := ops.All(d, ops.Equal(d, got, want))
	return Pieces{own: ops.After(d, y, ops.Assert(d, same, "Pieces.Map must keep all the rows: do not also split the batch"))}
}

func rowsOf(d ops.Dispatcher, x ops.Handle) ops.Handle {
	return ops.Slice(d, ops.ShapeOf(d, x), 0, 0, -1)
}
