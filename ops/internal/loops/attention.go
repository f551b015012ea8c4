package loops

import (
	"context"
	"math"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/numeric/cores"
	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/numeric/kernels"
)

// Attention works on one tile of scores at a time. A tile has a row for each key and a
// column for each query, so that a softmax runs down the columns in whole vectors. The
// heads that share keys stand side by side, and so read them once.
const (
	tileQueries = 64
	tileScores  = 128 * tileQueries
)

// Attention sets out to the causal attention of q, which is [... queries heads size],
// over k and v, which are [... keys groups size]. The queries are the last positions.
func Attention(ctx context.Context, p *cores.Pool, out, q, k, v Array) error {
	if len(out.Data) == 0 {
		return nil
	}
	a := newAttention(ctx, q, k, v)
	share(p, attending{a, out}, a.batch*a.groups*a.bands(), a.bandWork())
	return errs.FromContext(ctx)
}

// An attention is the operands of a call, and how it cuts the queries into bands.
type attention struct {
	ctx                        context.Context
	q, k, v                    Array
	batch, queries, keys, size int
	groups, shared             int // key-value heads, and the query heads of each
	bandPositions, tileKeys    int
}

func newAttention(ctx context.Context, q, k, v Array) attention {
	last := len(q.Shape) - 1
	a := attention{ctx: ctx, q: q, k: k, v: v, batch: product(q.Shape[:last-2]), queries: q.Shape[last-2], keys: k.Shape[last-2], size: q.Shape[last]}
	a.groups = k.Shape[last-1]
	a.shared = q.Shape[last-1] / a.groups
	a.bandPositions = min(a.queries, max(tileQueries/a.shared, 1))
	a.tileKeys = min(a.keys, ceilDiv(tileScores, a.bandPositions*a.shared))
	return a
}

func (a *attention) bands() int { return ceilDiv(a.queries, a.bandPositions) }

// bandWork is about as many elements as a simple op gets through while a band is computed.
func (a *attention) bandWork() int {
	return max(a.bandPositions*a.shared, 16) * a.keys * ceilDiv(a.size, 16)
}

// A band is the queries that one group of heads has at a few positions, with room to work on them.
type band struct {
	*attention
	sequence, group, first, positions int
	columns                           int // positions times shared heads

	room, free Array
	shapes     []int
	held       [2]*scratch

	scale, scaled  Array // 1 over the root of size, and the queries times that
	largest, total Array // of each column's scores so far, and of their exponentials
	scores         Array
	earlier, sums  Array
}

// newBand has room for so many more arrays of the size of the queries, and of a tile.
func (a *attention) newBand(blocks, tiles int) band {
	b, columns := band{attention: a}, a.bandPositions*a.shared
	b.room, b.held[0] = scratchOf(computedIn(a.q.Type), columns*((blocks+1)*a.size+(tiles+1)*a.tileKeys+4)+16*(blocks+tiles+7))
	b.shapes, b.held[1] = borrow[int](8)
	return b
}

func (b *band) release() {
	b.held[0].release()
	b.held[1].release()
}

// take returns n elements of room, and keeps the rest aligned for vectors.
func (b *band) take(n int, shape []int) Array {
	part := b.free.part(0, n)
	part.Shape, b.free.Data = shape, b.free.Data[(n+15)&^15*b.free.Type.Size():]
	return part
}

func (b *band) takeBlock() Array { return b.take(b.columns*b.size, b.shapes[0:2]) }

func (b *band) takeTile() Array { return b.take(b.columns*b.tileKeys, b.shapes[2:4]) }

// takeRow returns an element for each query, which broadcasts over a tile.
func (b *band) takeRow() Array { return b.take(b.columns, b.shapes[4:5]) }

// asColumn makes a row broadcast over a block instead.
func (b *band) asColumn(row Array) Array {
	row.Shape = b.shapes[4:6]
	return row
}

// begin turns to a band of queries. head counts the groups of all sequences.
func (b *band) begin(head, index int) {
	b.sequence, b.group, b.first = head/b.groups, head%b.groups, index*b.bandPositions
	b.positions = min(b.bandPositions, b.queries-b.first)
	b.columns, b.free = b.positions*b.shared, b.room
	b.shapes = append(b.shapes[:0], b.columns, b.size, b.tileKeys, b.columns, b.columns, 1)
	b.scaled, b.scores, b.scale = b.takeBlock(), b.takeTile(), b.take(1, nil)
	b.largest, b.total, b.earlier, b.sums = b.takeRow(), b.takeRow(), b.takeRow(), b.takeRow()
	fillFloats(b.scale, 1/math.Sqrt(float64(b.size)))
	b.gather(b.scaled, b.q)
	Map(nil, kernels.Mul, b.scaled, b.scaled, b.scale)
}

// headsAt returns the band's heads at one of its positions, in an array like q.
func (b *band) headsAt(x Array, position int) Array {
	width := b.shared * b.size
	return x.part(((b.sequence*b.queries+b.first+position)*b.groups+b.group)*width, width)
}

func (b *band) gather(block, from Array) {
	for i, width := 0, b.shared*b.size; i < b.positions; i++ {
		Cast(nil, block.part(i*width, width), b.headsAt(from, i))
	}
}

func (b *band) scatter(to, block Array) {
	to.streams = false
	for i, width := 0, b.shared*b.size; i < b.positions; i++ {
		Cast(nil, b.headsAt(to, i), block.part(i*width, width))
	}
}

// visible returns how many keys the band's last query sees.
func (b *band) visible() int { return b.keys - b.queries + b.first + b.positions }

// rowsFrom views the band's group from one key on, in an array like k.
func (b *band) rowsFrom(x Array, key int) kernels.Matrix {
	start := ((b.sequence*b.keys+key)*b.groups + b.group) * b.size
	return kernels.Matrix{Type: x.Type, Data: x.Data[start*x.Type.Size():], Stride: b.groups * b.size}
}

func asMatrix(x Array, transposed bool) kernels.Matrix {
	return kernels.Matrix{Type: x.Type, Data: x.Data, Stride: x.Shape[1], Transposed: transposed}
}

// dots fills a tile with the products of x's rows, from one key on, and a block's.
func (b *band) dots(tile, x Array, key int, block Array) Array {
	rows := min(b.tileKeys, b.visible()-key)
	tile.Shape[0], tile.Data = rows, tile.Data[:rows*b.columns*tile.Type.Size()]
	kernels.Multiply(&kernels.Product{C: asMatrix(tile, false), A: b.rowsFrom(x, key), B: asMatrix(block, true), M: rows, N: b.columns, K: b.size, Count: 1})
	return tile
}

// mix adds x's rows, from one key on, to each row of a block, weighted by a column of the tile.
func (b *band) mix(block, tile, x Array, key int) {
	kernels.Multiply(&kernels.Product{
		C: asMatrix(block, false), A: asMatrix(tile, true), B: b.rowsFrom(x, key),
		M: b.columns, N: b.size, K: tile.Shape[0], Count: 1, Accumulate: key > 0,
	})
}

// score returns the tile from one key on, with -Inf where a key comes after a query.
func (b *band) score(key int) Array {
	tile := b.dots(b.scores, b.k, key, b.scaled)
	own := b.visible() - b.positions - key // the row of the first query's own key
	for row := max(own+1, 0); row < tile.Shape[0]; row++ {
		hidden := tile.part(row*b.columns, (row-own)*b.shared)
		if done := (row - 1 - own) * b.shared; row > 0 && done > 0 {
			hidden.Data = hidden.Data[copy(hidden.Data, tile.part((row-1)*b.columns, done).Data):]
		}
		fillFloats(hidden, math.Inf(-1))
	}
	return tile
}

// weigh returns the exponentials of a tile's scores less the largest so far, and counts them
// in the total. After the first tile, earlier is the factor that brings old sums to that scale.
func (b *band) weigh(key int) Array {
	tile := b.score(key)
	largest, total := b.largest, b.total
	if key > 0 {
		largest, total = b.sums, b.sums
	}
	if foldBlocks(nil, elem.Max, largest, tile, tile.Shape[0], b.columns); key > 0 {
		Map(nil, kernels.Maximum, largest, largest, b.largest)
		Map(nil, kernels.ExpOfDifference, b.earlier, b.largest, largest)
		copy(b.largest.Data, largest.Data)
	}
	Map(nil, kernels.ExpOfDifference, tile, tile, b.largest)
	if foldBlocks(nil, elem.Sum, total, tile, tile.Shape[0], b.columns); key > 0 {
		Map(nil, kernels.MulAdd, b.total, b.total, b.earlier, total)
	}
	return tile
}

// An attending is the job of Attention. A unit is a band.
type attending struct {
	attention
	out Array
}

func (a attending) run(lo, hi int) {
	b := a.newBand(1, 0)
	defer b.release()
	for unit := lo; unit < hi && a.ctx.Err() == nil; unit++ {
		b.begin(unit/a.bands(), unit%a.bands())
		mixed := b.takeBlock()
		for key := 0; key < b.visible(); key += a.tileKeys {
			weights := b.weigh(key)
			if key > 0 {
				Map(nil, kernels.Mul, mixed, mixed, b.asColumn(b.earlier))
			}
			b.mix(mixed, weights, a.v, key)
		}
		Map(nil, kernels.Div, mixed, mixed, b.asColumn(b.total))
		b.scatter(a.out, mixed)
	}
}

// fillFloats takes float32s or float64s.
func fillFloats(a Array, v float64) {
	if a.Type == elem.Float32 {
		fill(values[float32](a), float32(v))
	} else {
		fill(values[float64](a), v)
	}
}
