package loops

import (
	"bytes"

	"github.com/troupe-engine/troupe/internal/numeric/cores"
	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/numeric/kernels"
)

// ArgMax sets the int64s of out to the index of the first NaN along an axis
// that is not empty, or else of the first largest element.
func ArgMax(p *cores.Pool, out, in Array, axis int) {
	if len(out.Data) == 0 {
		return
	}
	f := finding{indices: values[int64](out), in: in, rows: in.Shape[axis], width: product(in.Shape[axis+1:]), test: kernels.Equal}
	if in.Type.IsFloat() {
		f.test = kernels.Attains
	}
	var s *scratch
	f.largest, s = scratchOf(in.Type, len(f.indices))
	defer s.release()
	foldBlocks(p, elem.Max, f.largest, in, f.rows, f.width)
	share(p, f, len(f.indices)/f.width, f.rows*f.width)
}

// A finding is the job of looking for each column's largest element. A unit is a rows-by-width block.
type finding struct {
	indices     []int64
	in, largest Array
	rows, width int
	test        *kernels.Function
}

func (f finding) run(lo, hi int) {
	const batch = 4096 // elements that are tested at once
	rowsAtOnce := min(f.rows, max(1, batch/f.width))
	blocksAtOnce := max(1, batch/(f.rows*f.width))
	hits, s := scratchOf(elem.Bool, max(batch, f.width))
	defer s.release()
	shapes, held := borrow[int](6)
	defer held.release()
	for block := lo; block < hi; block += blocksAtOnce {
		blocks := min(blocksAtOnce, hi-block)
		indices := f.indices[block*f.width:][:blocks*f.width]
		fill(indices, -1)
		for row, missing := 0, len(indices); missing > 0; row += rowsAtOnce {
			rows := min(rowsAtOnce, f.rows-row)
			x, largest := f.in.part((block*f.rows+row)*f.width, blocks*rows*f.width), f.largest.part(block*f.width, len(indices))
			x.Shape, largest.Shape = append(shapes[:0], blocks, rows, f.width), append(shapes[3:3], blocks, 1, f.width)
			found := Array{Type: elem.Bool, Shape: x.Shape, Data: hits.Data[:x.count()]}
			Map(nil, f.test, found, x, largest)
			for i := range blocks {
				missing -= noteFirst(indices[i*f.width:][:f.width], found.Data[i*rows*f.width:][:rows*f.width], row)
			}
		}
	}
}

// noteFirst gives each column that has no index yet the row of its first hit, and counts them.
func noteFirst(indices []int64, hits []byte, row int) (noted int) {
	for at := 0; noted < len(indices); at++ {
		skip := bytes.IndexByte(hits[at:], 1)
		if skip < 0 {
			break
		}
		if at += skip; indices[at%len(indices)] < 0 {
			indices[at%len(indices)] = int64(row + at/len(indices))
			noted++
		}
	}
	return noted
}
