package loops

import (
	"github.com/troupe-engine/troupe/internal/numeric/cores"
	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/numeric/kernels"
)

// Map sets out to f of the inputs, with broadcasting. It computes 16-bit floats
// in float32, so those two types may be mixed. out may be an input.
func Map(p *cores.Pool, f *kernels.Function, out Array, inputs ...Array) {
	k := f.On(inputs[len(inputs)-1].Type)
	if k != nil && len(inputs) == 2 && (inputs[0].Type != inputs[1].Type || isHalf(inputs[1].Type) && out.Type != inputs[1].Type) {
		k = nil
	}
	n := out.count()
	if k != nil && k.Size() == out.Type.Size() && n < leastSplit {
		// Most small ops need no views and no scratch, which would be most of their cost.
		var data [kernels.MaxInputs][]byte
		flat := true
		for i := range inputs {
			in := &inputs[i]
			data[i] = in.Data
			flat = flat && (len(in.Data) == n*in.Type.Size() || len(in.Data) == in.Type.Size())
		}
		if flat {
			k.Run(out.Data, data[:]...)
			return
		}
	}
	m := mapping{kernel: k, widens: k == nil, out: out, count: len(inputs)}
	if m.widens {
		m.kernel = f.On(elem.Float32)
	}
	copy(m.inputs[:], inputs)
	share(p, m, n, 1)
}

// A mapping is the job of Map. A unit is an element of the output.
type mapping struct {
	kernel *kernels.Kernel
	widens bool // any 16-bit floats among the inputs
	out    Array
	inputs [kernels.MaxInputs]Array
	count  int
}

const (
	// blockElements is how many go through scratch at once. A few blocks fit the L1 cache.
	blockElements = 2048
	// longRow is the length from which a call of the kernel for each row is quicker than copying rows together.
	longRow = 512
)

// An operand hands a kernel the elements of an input, as they lie or by way of scratch.
type operand struct {
	view
	flat   bool      // it needs no broadcasting, or is one element
	copied []byte    // if rows are short, room for a block of them
	period int       // if not 0, copied has been filled for good, and repeats after so many elements
	half   elem.Type // if it is widened
	wide   []byte
}

func (m mapping) run(lo, hi int) {
	const blockBytes = 8 * blockElements
	var room, result []byte
	var s *scratch // most mappings need none
	defer func() { s.release() }()
	take := func(blocks int) []byte {
		if s == nil {
			room, s = borrow[uint8]((3*kernels.MaxInputs + 1) * blockBytes)
		}
		part := room[:blocks*blockBytes]
		room = room[len(part):]
		return part
	}
	narrows, block := m.kernel.Size() != m.out.Type.Size(), hi-lo
	if narrows {
		result = take(1)
	}
	var operands [kernels.MaxInputs]operand
	for i, in := range m.inputs[:m.count] {
		o := &operands[i]
		if o.flat = in.count() == m.out.count() || in.count() == 1; o.flat {
			o.begin(in)
		} else if o.broadcast(in, m.out.Shape); o.axes[0].length < longRow {
			o.shortRows(take(2), m.out.count())
		}
		if m.widens && isHalf(in.Type) {
			o.half, o.wide = in.Type, take(1)
		}
		if narrows || o.copied != nil || o.wide != nil {
			block = blockElements
		}
	}

	size := m.out.Type.Size()
	for at := lo; at < hi; {
		n := min(block, hi-at)
		var data [kernels.MaxInputs][]byte
		for i := range m.count {
			data[i], n = operands[i].from(at, n)
		}
		for i := range m.count {
			if o := &operands[i]; o.wide != nil {
				count := min(n, len(data[i])/2)
				kernels.Cast(elem.Float32).On(o.half).Run(o.wide[:4*count], data[i])
				data[i] = o.wide[:4*count]
			}
		}
		switch dst := m.out.Data[at*size:][:n*size]; {
		case narrows:
			m.kernel.Run(result[:4*n], data[:]...)
			kernels.Cast(m.out.Type).On(elem.Float32).Run(dst, result[:4*n])
		case m.out.streams:
			m.kernel.Stream(dst, data[:]...)
		default:
			m.kernel.Run(dst, data[:]...)
		}
		at += n
	}
	m.out.fence()
}

// shortRows takes room for two blocks, and fills it now if that will serve for all n elements of the output.
func (o *operand) shortRows(room []byte, n int) {
	o.copied = room
	if period := o.view.period(); period <= blockElements && n > blockElements {
		o.period = period
		o.read(room[:min(period+blockElements, n)*o.size], 0)
	}
}

// from returns the elements for up to n positions of the output, and for how many.
// One element may stand for all of them.
func (o *operand) from(at, n int) ([]byte, int) {
	switch {
	case len(o.data) == o.size:
		return o.data, n
	case o.flat:
		return o.data[at*o.size:][:n*o.size], n
	case o.period > 0:
		return o.copied[at%o.period*o.size:][:n*o.size], n
	case o.copied != nil:
		o.read(o.copied[:n*o.size], at)
		return o.copied[:n*o.size], n
	}
	data, left := o.seek(at)
	if n = min(n, left); o.axes[0].stride == 0 {
		return data[:o.size], n
	}
	return data[:n*o.size], n
}
