package tensor

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/troupe-engine/troupe/internal/numeric/dense"
)

const (
	// A tensor of up to this many elements prints in full.
	printLimit = 64
	// A larger one keeps this many entries at both ends of each axis.
	printEdge = 3
	// Many short axes could still print without end, so this bounds the whole.
	printBudget = 256
)

// String prints the type, shape and elements on one line, as in
// "float32[2 2] [[1 2] [3 4]]" or "int32 7". Past 64 elements, "..." replaces
// the middle of each long axis.
func (t *Tensor) String() string {
	d := t.inner()
	switch {
	case !d.Valid():
		return "<no tensor>"
	case t.Rank() == 0:
		return fmt.Sprintf("%v %s", t.DType(), t.formatElement(0))
	case t.Len() == 0:
		return fmt.Sprintf("%v%v []", t.DType(), t.Shape())
	}
	p := printer{tensor: t, budget: printBudget}
	p.block(d.Shape(), 0, t.Len())
	return fmt.Sprintf("%v%v %s", t.DType(), t.Shape(), p.text.String())
}

type printer struct {
	tensor *Tensor
	budget int
	text   strings.Builder
}

// block prints the count elements from start, which have the given shape.
func (p *printer) block(shape []int, start, count int) {
	if len(shape) == 0 {
		p.text.WriteString(p.tensor.formatElement(start))
		p.budget--
		return
	}
	n := shape[0]
	p.text.WriteByte('[')
	for i := 0; i < n; i++ {
		if i > 0 {
			p.text.WriteByte(' ')
		}
		if p.budget == 0 {
			p.text.WriteString("...")
			break
		}
		if i == printEdge && n > 2*printEdge && p.tensor.Len() > printLimit {
			p.text.WriteString("... ")
			i = n - printEdge
		}
		p.block(shape[1:], start+i*(count/n), count/n)
	}
	p.text.WriteByte(']')
}

func (t *Tensor) formatElement(i int) string {
	d := t.inner()
	switch t.DType() {
	case Bool:
		return formatAt[bool](d, i)
	case Int8:
		return formatAt[int8](d, i)
	case Int16:
		return formatAt[int16](d, i)
	case Int32:
		return formatAt[int32](d, i)
	case Int64:
		return formatAt[int64](d, i)
	case Uint8:
		return formatAt[uint8](d, i)
	case Uint16:
		return formatAt[uint16](d, i)
	case Uint32:
		return formatAt[uint32](d, i)
	case Uint64:
		return formatAt[uint64](d, i)
	case Float16:
		return formatAt[F16](d, i)
	case BFloat16:
		return formatAt[BF16](d, i)
	case Float32:
		return formatAt[float32](d, i)
	default:
		return formatAt[float64](d, i)
	}
}

func formatAt[T Element](d *dense.Tensor, i int) string { return fmt.Sprint(dense.Data[T](d)[i]) }

func formatFloat32(f float32) string { return strconv.FormatFloat(float64(f), 'g', -1, 32) }
