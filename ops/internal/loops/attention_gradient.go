package loops

import (
	"context"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/numeric/cores"
	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/numeric/kernels"
)

// AttentionGrad gives the gradients of q, k and v from g, which is that of their attention y.
// It takes float32s or float64s, and computes the scores again, tile by tile.
func AttentionGrad(ctx context.Context, p *cores.Pool, dq, dk, dv, g, y, q, k, v Array) error {
	clear(dk.Data)
	clear(dv.Data)
	if len(q.Data) == 0 {
		return nil
	}
	a := newAttention(ctx, q, k, v)
	share(p, unattending{a, dq, dk, dv, g, y}, a.batch*a.groups, 2*a.bands()*a.bandWork())
	return errs.FromContext(ctx)
}

// An unattending is the job of AttentionGrad. A unit is one sequence's group of heads,
// since all its bands add to the same keys and values.
type unattending struct {
	attention
	dq, dk, dv, g, y Array
}

func (u unattending) run(lo, hi int) {
	b := u.newBand(2, 1)
	defer b.release()
	for unit := lo * u.bands(); unit < hi*u.bands() && u.ctx.Err() == nil; unit++ {
		b.begin(unit/u.bands(), unit%u.bands())
		g, dq, slopes := b.takeBlock(), b.takeBlock(), b.takeTile()
		var weights Array
		for key := 0; key < b.visible(); key += u.tileKeys {
			weights = b.weigh(key)
		}
		// Dividing g by the totals spares dividing every weight.
		b.gather(g, u.g)
		Map(nil, kernels.Div, g, g, b.asColumn(b.total))
		b.gather(dq, u.y)
		Map(nil, kernels.Mul, dq, dq, g)
		expected := b.sums
		foldBlocks(nil, elem.Sum, expected, dq, u.size, 1)

		for key := 0; key < b.visible(); key += u.tileKeys {
			if b.visible() > u.tileKeys { // or else the only tile is still there
				weights = b.score(key)
				Map(nil, kernels.ExpOfDifference, weights, weights, b.largest)
			}
			b.spread(u.dv, key, weights, g)
			tile := b.dots(slopes, u.v, key, g)
			Map(nil, kernels.Sub, tile, tile, expected)
			Map(nil, kernels.Mul, tile, tile, weights)
			b.spread(u.dk, key, tile, b.scaled)
			b.mix(dq, tile, u.k, key)
		}
		Map(nil, kernels.Mul, dq, dq, b.scale)
		b.scatter(u.dq, dq)
	}
}

// spread adds a block's rows to each of x's from one key on, weighted by a row of the tile.
func (b *band) spread(x Array, key int, tile, block Array) {
	kernels.Multiply(&kernels.Product{
		C: b.rowsFrom(x, key), A: asMatrix(tile, false), B: asMatrix(block, false),
		M: tile.Shape[0], N: b.size, K: b.columns, Count: 1, Accumulate: true,
	})
}
