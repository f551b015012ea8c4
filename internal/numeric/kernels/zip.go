package kernels

// Binary is an elementwise operation on two float32 operands.
type Binary uint8

// The binary operations. Minimum and Maximum are Go's min and max.
const (
	Add Binary = iota
	Sub
	Mul
	Div
	Minimum
	Maximum
	binaryCount
)

// Zip sets dst[i] = a[i] op b[i] for each i in dst. dst may be a or b.
func Zip(op Binary, dst, a, b []float32) { zipWith(active.zip[op], dst, a, b) }

// ZipScalarRight sets dst[i] = a[i] op b for each i in dst. dst may be a.
func ZipScalarRight(op Binary, dst, a []float32, b float32) {
	zipScalar(active.zipRight[op], dst, a, b)
}

// ZipScalarLeft sets dst[i] = a op b[i] for each i in dst. dst may be b.
func ZipScalarLeft(op Binary, dst []float32, a float32, b []float32) {
	zipScalar(active.zipLeft[op], dst, b, a)
}

// ScaleAdd sets dst[i] = x[i]*scale + y[i], and rounds the product before it
// adds. dst may be x or y.
func ScaleAdd(dst, x, y []float32, scale float32) {
	inPieces(len(dst), func(lo, hi int) { active.scaleAdd(output(dst, lo, hi), input(x, lo, hi), input(y, lo, hi), scale) })
}

func scaleAddGo(dst, x, y []float32, scale float32) {
	for i := range dst {
		dst[i] = float32(x[i]*scale) + y[i]
	}
}

func zipWith(kernel func(dst, a, b []float32), dst, a, b []float32) {
	inPieces(len(dst), func(lo, hi int) { kernel(output(dst, lo, hi), input(a, lo, hi), input(b, lo, hi)) })
}

func zipScalar(kernel func(dst, x []float32, scalar float32), dst, x []float32, scalar float32) {
	inPieces(len(dst), func(lo, hi int) { kernel(output(dst, lo, hi), input(x, lo, hi), scalar) })
}

var binaryPairs = [binaryCount]func(dst, a, b []float32){
	Add: addPairs[float32], Sub: subPairs[float32], Mul: mulPairs[float32], Div: divPairs[float32],
	Minimum: minPairs[float32], Maximum: maxPairs[float32],
}

func (op Binary) zipGo(dst, a, b []float32) { binaryPairs[op](dst, a, b) }

func (op Binary) zipRightGo(dst, a []float32, b float32) {
	repeated(len(dst), b, func(at int, bs []float32) { op.zipGo(dst[at:at+len(bs)], a[at:], bs) })
}

func (op Binary) zipLeftGo(dst, b []float32, a float32) {
	repeated(len(dst), a, func(at int, as []float32) { op.zipGo(dst[at:at+len(as)], as, b[at:]) })
}

// repeated shows f a vector of n copies of x, one block at a time.
func repeated(n int, x float32, f func(at int, block []float32)) {
	var space [goBlock]float32
	block := borrow(space[:], 0, min(n, goBlock))
	for i := range block {
		block[i] = x
	}
	for at := 0; at < n; at += goBlock {
		f(at, block[:min(goBlock, n-at)])
	}
}
