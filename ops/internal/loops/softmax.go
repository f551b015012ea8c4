package loops

import (
	"math"
	"slices"

	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/numeric/kernels"
	"github.com/troupe-engine/troupe/internal/numeric/precise"
)

// Softmax normalises the exponentials along in's last axis. With logarithm set
// it gives their logarithms.
func Softmax(out, in Array, logarithm bool) {
	z, x := standIn(out), widen(in)
	classes := in.Shape[len(in.Shape)-1]
	if x.Type == elem.Float32 {
		softmax32(values[float32](z.Array), values[float32](x.Array), classes, logarithm)
	} else {
		softmax64(values[float64](z.Array), values[float64](x.Array), classes, logarithm)
	}
	x.release()
	z.finish(out)
}

// softmaxChunk is about how many elements are exponentiated in one call: rows
// are often too short for a vector kernel, and whole tensors for the cache.
const softmaxChunk = 4096

func softmax32(dst, src []float32, classes int, logarithm bool) {
	if len(dst) == 0 {
		return
	}
	chunk := min(len(dst), max(1, softmaxChunk/classes)*classes)
	exps, s := borrow[float32](chunk)
	defer s.release()
	for ; len(dst) > 0; dst, src = dst[chunk:], src[chunk:] {
		chunk = min(chunk, len(dst))
		// With each row's largest element at zero, no exponential overflows.
		for at := 0; at < chunk; at += classes {
			row := src[at : at+classes]
			zipScalar(Sub, dst[at:], row, foldRow(Maximum, row))
		}
		kernels.Exp(exps[:chunk], dst[:chunk])
		for at := 0; at < chunk; at += classes {
			row := exps[at : at+classes]
			if sum := foldRow(Add, row); logarithm {
				zipScalar(Sub, dst[at:], dst[at:at+classes], float32(math.Log(float64(sum))))
			} else {
				zipScalar(Div, dst[at:], row, sum)
			}
		}
	}
}

// softmax64 keeps the last digits of the smallest probabilities, and of the
// logarithms of those near 1.
func softmax64(dst, src []float64, classes int, logarithm bool) {
	for ; len(dst) > 0; dst, src = dst[classes:], src[classes:] {
		out, row := dst[:classes], src[:classes]
		largest := slices.Max(row)
		if largest*0 != 0 {
			fill(out, math.NaN())
			continue
		}
		top := slices.Index(row, largest)
		var others, lost float64 // the sum of all terms but the 1 at top, and its rounding error
		for i, x := range row {
			if out[i] = precise.ExpOfDifference(x, largest); i != top {
				term := out[i] - lost
				next := others + term
				others, lost = next, (next-others)-term
			}
		}
		if logarithm {
			zipScalar(Sub, out, row, largest)
			zipScalar(Sub, out, out, math.Log1p(others))
		} else {
			zipScalar(Div, out, out, 1+others)
		}
	}
}

// LogSoftmaxGrad sets out to g minus p times the sum of g's row.
func LogSoftmaxGrad(out, g, p Array) {
	z, x, y := standIn(out), widen(g), widen(p)
	classes := p.Shape[len(p.Shape)-1]
	if x.Type == elem.Float32 {
		logSoftmaxGrad(values[float32](z.Array), values[float32](x.Array), values[float32](y.Array), classes)
	} else {
		logSoftmaxGrad(values[float64](z.Array), values[float64](x.Array), values[float64](y.Array), classes)
	}
	x.release()
	y.release()
	z.finish(out)
}

func logSoftmaxGrad[T float](dst, g, p []T, classes int) {
	const down = 0x1p-40 // a row scaled by this is too short for its sum to overflow
	terms, s := borrow[T](min(classes, len(dst)))
	defer s.release()
	for ; len(dst) > 0; dst, g, p = dst[classes:], g[classes:], p[classes:] {
		row := g[:classes]
		if sum := foldRow(Add, row); sum*0 == 0 {
			zipScalar(Mul, terms, p[:classes], sum)
			zipRow(Sub, dst[:classes], strided[T]{row, 1}, strided[T]{terms, 1})
			continue
		}
		zipScalar(Mul, terms, row, down)
		sum := foldRow(Add, terms)
		for i, term := range terms {
			if part := T(p[i] * sum); part/down*0 == 0 { // scaling would lose a small element
				dst[i] = row[i] - part/down
			} else {
				dst[i] = (term - part) / down
			}
		}
	}
}

// zipScalar sets the start of dst to row op v.
func zipScalar[T float](op Binary, dst, row []T, v T) {
	operand := [1]T{v}
	zipRow(op, dst[:len(row)], strided[T]{row, 1}, strided[T]{operand[:], 0})
}

// CrossEntropy sets out to minus the log-softmax of each row of logits, at that
// row's label.
func CrossEntropy(out, logits, labels Array) error {
	classes := logits.Shape[len(logits.Shape)-1]
	list, s, err := positions(labels, classes, "label")
	if err != nil {
		return err
	}
	z, x := standIn(out), widen(logits)
	if x.Type == elem.Float32 {
		crossEntropy(softmax32, values[float32](z.Array), values[float32](x.Array), list, classes)
	} else {
		crossEntropy(softmax64, values[float64](z.Array), values[float64](x.Array), list, classes)
	}
	s.release()
	x.release()
	z.finish(out)
	return nil
}

func crossEntropy[T float](softmax func(dst, src []T, classes int, logarithm bool), losses, logits []T, labels []int64, classes int) {
	logs, s := borrow[T](len(logits))
	softmax(logs, logits, classes, true)
	for row, label := range labels {
		losses[row] = 0 - logs[row*classes+int(label)] // never -0
	}
	s.release()
}
