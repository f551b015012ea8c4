package loops

import "github.com/troupe-engine/troupe/internal/numeric/elem"

// Relation is a comparison. Greater ones are lesser ones with the sides swapped.
type Relation uint8

// The relations. Only NotEqual holds for a NaN.
const (
	Equal Relation = iota
	NotEqual
	Less
	LessEqual
	Greater
	GreaterEqual
)

var comparers = [...]func(r Relation, out, a, b Array){
	elem.Bool: compare[uint8],
	elem.Int8: compare[int8], elem.Int16: compare[int16], elem.Int32: compare[int32], elem.Int64: compare[int64],
	elem.Uint8: compare[uint8], elem.Uint16: compare[uint16], elem.Uint32: compare[uint32], elem.Uint64: compare[uint64],
	elem.Float32: compare[float32], elem.Float64: compare[float64],
}

// Compare sets the bools of out to whether a r b, with broadcasting.
func Compare(r Relation, out, a, b Array) {
	switch r {
	case Greater:
		r, a, b = Less, b, a
	case GreaterEqual:
		r, a, b = LessEqual, b, a
	}
	x, y := widen(a), widen(b)
	comparers[x.Type](r, out, x.Array, y.Array)
	x.release()
	y.release()
}

func compare[T number](r Relation, out, a, b Array) { zipRows(r, out, a, b, compareRow[T]) }

func compareRow[T number](r Relation, dst []bool, a, b strided[T]) {
	switch r {
	case Equal:
		for i := range dst {
			dst[i] = a.at(i) == b.at(i)
		}
	case NotEqual:
		for i := range dst {
			dst[i] = a.at(i) != b.at(i)
		}
	case Less:
		for i := range dst {
			dst[i] = a.at(i) < b.at(i)
		}
	case LessEqual:
		for i := range dst {
			dst[i] = a.at(i) <= b.at(i)
		}
	}
}

var selectors = [...]func(out, cond, a, b Array){
	1: selectWords[uint8], 2: selectWords[uint16], 4: selectWords[uint32], 8: selectWords[uint64],
}

// Select takes a's element where cond is true and b's elsewhere, with
// broadcasting.
func Select(out, cond, a, b Array) { selectors[out.Type.Size()](out, cond, a, b) }

func selectWords[T word](out, cond, a, b Array) {
	var w walk
	w.broadcast(out.Shape, cond.Shape, a.Shape, b.Shape)
	n, stride := w.row()
	x, y := values[T](a), values[T](b)
	for dst := values[T](out); len(dst) > 0; dst = dst[n:] {
		for i := range n {
			// A mask, since a branch on real data is mispredicted half the time.
			mask := -T(cond.Data[w.at[0]+i*stride[0]])
			dst[i] = x[w.at[1]+i*stride[1]]&mask | y[w.at[2]+i*stride[2]]&^mask
		}
		w.next()
	}
}
