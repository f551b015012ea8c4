package loops

import (
	"math"

	"github.com/troupe-engine/troupe/internal/numeric/cores"
	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/numeric/kernels"
)

// Softmax normalises the exponentials along in's last axis. With logarithm set
// it gives their logarithms.
func Softmax(p *cores.Pool, out, in Array, logarithm bool) {
	n := normalising{out: out, in: in, classes: in.Shape[len(in.Shape)-1], logarithm: logarithm}
	share(p, n, product(in.Shape[:len(in.Shape)-1]), n.classes)
}

// CrossEntropy sets out to minus the log-softmax of each row of logits, at that
// row's label.
func CrossEntropy(p *cores.Pool, out, logits, labels Array) error {
	classes := logits.Shape[len(logits.Shape)-1]
	list, s, err := positions(labels, classes, "label")
	if err != nil {
		return err
	}
	defer s.release()
	share(p, normalising{out: out, in: logits, classes: classes, logarithm: true, labels: list}, len(list), classes)
	return nil
}

// A normalising is the job of a softmax op. A unit is a row.
type normalising struct {
	out, in   Array
	classes   int
	logarithm bool
	labels    []int64 // for a cross-entropy
}

// softmaxChunk is about how many elements go through each step together: rows are
// often too short for a vector kernel, and whole tensors too large for the cache.
const softmaxChunk = 4096

func (n normalising) run(lo, hi int) {
	atOnce := min(hi-lo, max(softmaxChunk/n.classes&^15, min(16, 4*softmaxChunk/n.classes), 1))
	room, s := scratchOf(computedIn(n.in.Type), 2*atOnce*(n.classes+1))
	defer s.release()
	shapes, held := borrow[int](4)
	defer held.release()
	for row := lo; row < hi; row += atOnce {
		rows := min(atOnce, hi-row)
		count := rows * n.classes
		x, work := n.in.part(row*n.classes, count), room.part(0, count)
		largest, total := room.part(2*count, rows), room.part(2*count+rows, rows)
		if isHalf(x.Type) {
			Cast(nil, room.part(count, count), x)
			x = room.part(count, count)
		}
		matrix, column := append(shapes[:0], rows, n.classes), append(shapes[2:2], rows, 1)
		x.Shape, work.Shape, largest.Shape, total.Shape = matrix, matrix, column, column

		// With each row's largest element at zero, no exponential overflows.
		foldBlocks(nil, elem.Max, largest, x, n.classes, 1)
		Map(nil, kernels.ExpOfDifference, work, x, largest)
		n.addUp(total, work)
		if n.labels != nil {
			n.losses(row, x, work.part(0, rows), largest, total)
			continue
		}
		out := n.out.part(row*n.classes, count)
		switch out.Shape = matrix; {
		case n.logarithm:
			Map(nil, kernels.SubBoth, out, x, largest, total)
		case total.Type == elem.Float32: // rounds once more, in a third of the time
			Map(nil, kernels.Div, total, scalarOf(total.Type, 1), total)
			Map(nil, kernels.Mul, out, work, total)
		default:
			Map(nil, kernels.Div, out, work, total)
		}
	}
}

// addUp sets total to the sum of each row of exponentials, or to its logarithm. In float64 it
// keeps the last digits of the smallest probabilities, and of the logarithms of those near 1.
func (n normalising) addUp(total, exps Array) {
	if total.Type == elem.Float32 {
		if foldBlocks(nil, elem.Sum, total, exps, n.classes, 1); n.logarithm {
			Map(nil, kernels.Log, total, total)
		}
		return
	}
	for i := range total.count() {
		others := sumBesideOne(values[float64](exps)[i*n.classes:][:n.classes])
		if values[float64](total)[i] = 1 + others; n.logarithm {
			values[float64](total)[i] = math.Log1p(others)
		}
	}
}

// sumBesideOne returns the sum of all terms but the first 1, and makes up for its rounding errors.
func sumBesideOne(terms []float64) (sum float64) {
	lost, skipped := 0.0, false
	for _, term := range terms {
		if term == 1 && !skipped {
			skipped = true
			continue
		}
		term -= lost
		next := sum + term
		sum, lost = next, (next-sum)-term
	}
	return sum
}

// losses gives the cross-entropies from a row on. chosen is room for a logit of each.
func (n normalising) losses(row int, logits, chosen, largest, logOfTotal Array) {
	size := logits.Type.Size()
	for i, label := range n.labels[row:][:chosen.count()] {
		copy(chosen.Data[i*size:][:size], logits.Data[(i*n.classes+int(label))*size:])
	}
	Map(nil, kernels.Sub, chosen, largest, chosen)
	Map(nil, kernels.Add, n.out.part(row, chosen.count()), chosen, logOfTotal)
}

// LogSoftmaxGrad sets out to g minus probabilities times the sum of g's row.
func LogSoftmaxGrad(p *cores.Pool, out, g, probabilities Array) {
	if len(out.Data) == 0 {
		return
	}
	z, x, y := standIn(out), widen(g), widen(probabilities)
	defer x.release()
	defer y.release()
	defer z.finish(out)
	classes := out.Shape[len(out.Shape)-1]
	rows := out.count() / classes
	sums, s := scratchOf(z.Type, rows)
	defer s.release()
	z.Shape, sums.Shape = []int{rows, classes}, []int{rows, 1}
	foldBlocks(p, elem.Sum, sums, x.Array, classes, 1)
	Map(p, kernels.Mul, z.Array, y.Array, sums)
	Map(p, kernels.Sub, z.Array, x.Array, z.Array)
	if z.Type == elem.Float32 {
		redoOverflowingRows(values[float32](z.Array), values[float32](x.Array), values[float32](y.Array), values[float32](sums))
	} else {
		redoOverflowingRows(values[float64](z.Array), values[float64](x.Array), values[float64](y.Array), values[float64](sums))
	}
}

// redoOverflowingRows is LogSoftmaxGrad for the rows whose sums are not finite.
func redoOverflowingRows[T float](dst, g, p, sums []T) {
	const down = 0x1p-40 // a row scaled by this is too short for its sum to overflow
	classes := len(dst) / len(sums)
	for row, sum := range sums {
		if sum*0 == 0 {
			continue
		}
		scaled := 0.0
		for _, v := range g[row*classes:][:classes] {
			scaled += float64(v * down)
		}
		for i := row * classes; i < (row+1)*classes; i++ {
			if part := T(p[i] * T(scaled)); part/down*0 == 0 { // scaling would lose a small element
				dst[i] = g[i] - part/down
			} else {
				dst[i] = (T(g[i]*down) - part) / down
			}
		}
	}
}
