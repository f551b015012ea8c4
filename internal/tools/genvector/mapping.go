package main

import "fmt"

// A mapping is a kernel that computes each element from one of each input.
type mapping struct {
	function string // as package kernels names it
	on       elemType
	laneBits int
	out      elemType
	in       []elemType
	// partial says that the body gives a NaN for what it leaves to the Go twin.
	partial bool
	body    func(k *kernel, x []value) value
}

// mapping gives a long body two vectors at once, if there are the registers. A CPU
// does not look far enough ahead to overlap one turn of such a loop with the next.
func (f *file) mapping(m mapping) {
	const long = 14
	k, vectors := f.loop(m, 1), 1
	if k.interleaved >= long && m.out.size >= 4 {
		if pair := f.loop(m, 2); pair.fitsRegisters() {
			k, vectors = pair, 2
		}
	}
	name := castName.Replace(m.function) + m.on.name
	f.add(k, name, "span", fmt.Sprintf("%s.set(level, elem.%s, %%s, %d, %v)", m.function, m.on.name, vectors*k.lanes(), m.partial))
}

func (f *file) loop(m mapping, vectors int) *kernel {
	k := f.newKernel(m.laneBits)
	dst, count, streams := k.field("span_dst"), k.field("span_count"), k.field("span_streams")
	var inputs, steps []pointer
	for i := range m.in {
		inputs = append(inputs, k.field(fmt.Sprintf("(span_inputs+%d)", 8*i)))
		steps = append(steps, k.field(fmt.Sprintf("(span_steps+%d)", 8*i)))
	}
	var nans value
	if m.partial {
		nans = k.variable()
		nans.set(0)
	}
	k.label("vector")
	y := make([]value, vectors)
	k.interleave(vectors, func(v int) {
		var x []value
		for i, t := range m.in {
			x = append(x, k.load(t, address{inputs[i], v * k.bytesOf(t)}))
		}
		k.digits = k.fractionBits() + 1
		y[v] = m.body(k, x)
	})
	for i := range m.in {
		k.addPointer(inputs[i], steps[i])
	}
	for v := 0; v < vectors && m.partial; v++ {
		nans.set(y[v].isNumber().pick(nans, y[v]))
	}
	finish := func(store func(elemType, value, address)) {
		for v := range vectors {
			store(m.out, y[v], address{dst, v * k.bytesOf(m.out)})
		}
		k.advance(dst, vectors*k.bytesOf(m.out))
		k.repeat(count, vectors*k.lanes(), "vector")
	}
	if s, ok := f.machine.(streamer); ok && 8*m.out.size == k.laneBits {
		k.jumpIf(streams, above, 0, "stream")
		finish(k.store)
		k.jumpIf(count, atMost, 0, "done")
		k.label("stream")
		finish(func(_ elemType, y value, to address) { s.stream(k, y, to) })
		k.label("done")
	} else {
		finish(k.store)
	}
	if m.partial {
		k.fetch(spare, "span_nans")
		k.store(by(k, uint32s, uint64s), nans, address{base: spare})
	}
	return k
}
