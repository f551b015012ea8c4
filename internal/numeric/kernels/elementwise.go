package kernels

import (
	"math/bits"
	"slices"
	"unsafe"

	"github.com/troupe-engine/troupe/internal/numeric/elem"
)

// MaxInputs is the most inputs that a Function has.
const MaxInputs = 3

// A Function computes each element of a result from one element of each input.
type Function struct {
	kernels [elem.Float64 + 1]*Kernel
}

// On returns f's kernel for a last input of type t, or nil if it has none. A bool counts as a uint8.
func (f *Function) On(t elem.Type) *Kernel {
	if t == elem.Bool {
		t = elem.Uint8
	}
	return f.kernels[t]
}

// A Kernel is a Function for one element type.
type Kernel struct {
	dstSize int
	sizes   []int // of an element of each input
	twin    goLoop
	vectors choice[span]

	approximate bool // the assembly's last bits may differ from the twin's
	partial     bool // the assembly gives a NaN for what it leaves to the twin
}

// A goLoop takes inputs with as many elements as dst.
type goLoop func(dst, a, b, c []byte)

// A span is the argument of an elementwise kernel's assembly.
type span struct {
	dst     unsafe.Pointer
	count   int // of elements, which fill whole vectors
	streams int // 1 if dst is whole cache lines, to be written around the cache
	inputs  [MaxInputs]unsafe.Pointer
	steps   [MaxInputs]int // from one vector to the next, in bytes
	nans    *vector        // is left zero unless a partial kernel gave a NaN
}

type vector [maxTurnBytes / 8]uint64

func (f *Function) set(level int, t elem.Type, run func(*span), lanes int, partial bool) {
	f.kernels[t].vectors.set(level, run, lanes)
	f.kernels[t].partial = partial
}

// Size returns the bytes in an element of k's result.
func (k *Kernel) Size() int { return k.dstSize }

// Lanes returns how many elements k takes at once on this CPU.
func (k *Kernel) Lanes() int { return max(k.vectors.best().lanes, 1) }

// piece is the most elements that one call of assembly is given: some tens of microseconds of work.
const piece = 1 << 14

// Run fills result. An input is at least as long, or else is one element, which is repeated.
// An element's result does not depend on its position or its neighbours.
//
// result may be exactly an input.
func (k *Kernel) Run(result []byte, inputs ...[]byte) { k.run(false, result, inputs) }

func (k *Kernel) run(streams bool, result []byte, inputs [][]byte) {
	var all struct {
		dst []byte
		in  operands
	}
	all.dst = result
	n := len(result) >> bits.TrailingZeros(uint(k.dstSize))
	for i, size := range k.sizes {
		if all.in[i] = inputs[i]; len(inputs[i]) != size {
			all.in[i] = slices.Clip(inputs[i])[:n*size]
		}
	}
	borrowed := unescaped(&all)
	dst, in := borrowed.dst, &borrowed.in
	for i := 0; raceEnabled && i < len(k.sizes); i++ {
		raceRead(in[i])
	}
	raceWrite(dst)
	switch code := k.vectors.best(); {
	case n == 0:
	case n == 1 && (code.run == nil || !k.approximate):
		k.twin(dst, in[0], in[1], in[2])
	case code.run == nil:
		k.runTwin(dst, in, n)
	case k.partial && slices.ContainsFunc(in[:], func(x []byte) bool { return unsafe.SliceData(x) == &dst[0] }):
		k.runAside(code, dst, in, n)
	default:
		k.runVectors(code, streams, dst, in, n)
	}
}

// runAside keeps an input that is also dst until the twin has had its turn.
func (k *Kernel) runAside(code assembly[span], dst []byte, in *operands, n int) {
	const block = 512
	var space [block]uint64
	for at := 0; at < n; at += block {
		count := min(block, n-at)
		part, aside := k.part(in, at, count), elem.Bytes(unescaped(&space)[:])[:count*k.dstSize]
		k.runVectors(code, false, aside, &part, count)
		copy(dst[at*k.dstSize:], aside)
	}
}

// part returns the inputs for count elements from a position.
func (k *Kernel) part(in *operands, at, count int) operands {
	part := *in
	for i, size := range k.sizes {
		if len(part[i]) > size {
			part[i] = part[i][at*size:][:count*size]
		}
	}
	return part
}

type operands [MaxInputs][]byte

func (k *Kernel) runVectors(code assembly[span], streams bool, dst []byte, in *operands, n int) {
	var space struct {
		span
		padded       [MaxInputs]vector
		result, nans vector
	}
	s := unescaped(&space)
	s.span.nans = &s.nans
	for at := 0; at < n; at += s.count {
		s.dst, s.count, s.streams = unsafe.Pointer(&dst[at*k.dstSize]), min(n-at, piece), 0
		if streams {
			k.cutAtLines(&s.span)
		}
		short := s.count < code.lanes
		if short {
			s.dst, s.streams = unsafe.Pointer(&s.result), 0
		} else {
			s.count &^= code.lanes - 1
		}
		for i, size := range k.sizes {
			switch s.inputs[i] = unsafe.Pointer(&s.padded[i]); {
			case len(in[i]) == size:
				repeat(s.padded[i][:], in[i])
			case short:
				copy(elem.Bytes(s.padded[i][:]), in[i][at*size:])
			default:
				s.inputs[i], s.steps[i] = unsafe.Pointer(&in[i][at*size]), code.lanes*size
			}
		}
		code.run(&s.span)
		if short {
			copy(dst[at*k.dstSize:][:s.count*k.dstSize], elem.Bytes(s.result[:]))
		}
		if k.partial && s.nans != (vector{}) {
			k.redoNaNs(dst, in, at, at+s.count)
		}
		if s.count == piece {
			preemptionPoint()
		}
	}
}

// redoNaNs gives the twin the elements from lo to hi that came out as NaNs.
func (k *Kernel) redoNaNs(dst []byte, in *operands, lo, hi int) {
	for at := lo; at < hi; at++ {
		result := dst[at*k.dstSize:][:k.dstSize]
		if k.dstSize == 4 && !isNaN[float32](result) || k.dstSize == 8 && !isNaN[float64](result) {
			continue
		}
		one := k.part(in, at, 1)
		k.twin(result, one[0], one[1], one[2])
	}
}

func isNaN[T float](element []byte) bool {
	x := elem.Slice[T](element)[0]
	return x != x
}

// runTwin shows the twin a repeated element as a block of copies.
func (k *Kernel) runTwin(dst []byte, in *operands, n int) {
	var space [MaxInputs][goBlock]uint64
	copies, block := unescaped(&space), n
	for i, size := range k.sizes {
		if len(in[i]) == size {
			block = min(n, goBlock)
			repeat(copies[i][:block], in[i])
		}
	}
	for at := 0; at < n; at += block {
		count := min(block, n-at)
		var part operands
		for i, size := range k.sizes {
			if len(in[i]) == size {
				part[i] = elem.Bytes(copies[i][:])[:count*size]
			} else {
				part[i] = in[i][at*size:][:count*size]
			}
		}
		k.twin(dst[at*k.dstSize:][:count*k.dstSize], part[0], part[1], part[2])
	}
}

// repeat fills words with copies of an element.
func repeat(words []uint64, element []byte) {
	var word uint64
	switch p := unsafe.Pointer(&element[0]); len(element) {
	case 1:
		word = uint64(element[0]) * 0x0101010101010101
	case 2:
		word = uint64(*(*uint16)(p)) * 0x0001000100010001
	case 4:
		word = uint64(*(*uint32)(p)) * 0x0000000100000001
	default:
		word = *(*uint64)(p)
	}
	for i := range words {
		words[i] = word
	}
}
