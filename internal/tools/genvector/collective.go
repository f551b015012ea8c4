package main

import (
	"fmt"
	"maps"
	"slices"
)

const (
	sliceHeaderBytes = 24
	foldWidth        = 8
)

// collectiveFolds emits NEON's kernels for the reductions of collectives. Those of amd64 are genkernels'.
func (f *file) collectiveFolds() {
	f.table.WriteString("\nfunc setNEONFolds(f *foldTable) {\n")
	for _, t := range slices.Concat(integers, halves, floats) {
		ops := map[string]func(a, b value) value{"Sum": t.add, "Prod": t.mul, "Min": t.min, "Max": t.max}
		for _, op := range slices.Sorted(maps.Keys(ops)) {
			f.fold(t, t, op, ops[op])
		}
		if !t.float {
			f.fold(t, uint8s, "BitAnd", func(a, b value) value { return a.and(b) })
			f.fold(t, uint8s, "BitOr", func(a, b value) value { return a.or(b) })
			f.fold(t, uint8s, "BitXor", func(a, b value) value { return a.xor(b) })
		}
	}
	f.fold(bools, uint8s, "All", func(a, b value) value { return a.and(b) })
	f.fold(bools, uint8s, "Any", func(a, b value) value { return a.or(b) })
	f.table.WriteString("}\n")
}

// A folder emits one fold. Its loops serve every count of sources, by branches that
// go the same way on every turn.
type folder struct {
	*kernel
	t       elemType
	combine func(a, b value) value

	srcs, count, srcAt pointer
	stage              string
	partials           [][]value // by depth in the tree
}

func (f *file) fold(on, t elemType, op string, combine func(a, b value) value) {
	const unroll = 4
	k := f.newKernel(8 * t.size)
	if t.float {
		k = f.newKernel(t.laneBits())
	}
	o := folder{kernel: k, t: t, combine: combine, srcs: k.field("pass_srcs"), count: k.field("(pass_srcs+8)"), srcAt: k.field("pass_srcAt")}
	dstAt, size, dst, dsts := k.field("pass_dstAt"), k.field("pass_size"), k.newPointer(), k.newPointer()
	o.partials = make([][]value, log2(foldWidth)+1)
	for i := range unroll * len(o.partials) {
		o.partials[i/unroll] = append(o.partials[i/unroll], k.variable())
	}
	for _, o.stage = range []string{"unrolled", "vector", "element"} {
		k.single = o.stage == "element"
		if o.stage == "vector" {
			for depth := range o.partials {
				o.partials[depth] = o.partials[depth][:1]
			}
		}
		step := len(o.partials[0]) * k.bytesOf(t)
		k.jumpIf(size, below, step, o.stage+"_done")
		k.label(o.stage)
		o.subtree(0, foldWidth, 0)
		if t.float && op == "Sum" {
			o.divide()
		}
		k.fetch(dst, "pass_dsts")
		k.fetch(dsts, "(pass_dsts+8)")
		k.label(o.stage + "_store")
		k.line(k.machine.fetch(spare, dst, "0"))
		k.addPointer(spare, dstAt)
		for i, x := range o.partials[0] {
			k.store(t, x, address{spare, i * k.bytesOf(t)})
		}
		k.advance(dst, sliceHeaderBytes)
		k.repeat(dsts, 1, o.stage+"_store")
		k.advance(o.srcAt, step)
		k.advance(dstAt, step)
		k.advance(size, -step)
		k.jumpIf(size, atLeast, step, o.stage)
		k.label(o.stage + "_done")
	}
	f.add(k, "fold"+op+t.name, "pass", fmt.Sprintf("f[elem.%s][elem.%s] = %%s", on.name, op))
}

// subtree leaves in a depth's partials the result for n sources from first, which is there.
func (o *folder) subtree(first, n, depth int) {
	if n == 1 {
		o.line(o.machine.fetch(spare, o.srcs, fmt.Sprint(first*sliceHeaderBytes)))
		o.addPointer(spare, o.srcAt)
		for i, x := range o.partials[depth] {
			x.set(o.load(o.t, address{spare, i * o.bytesOf(o.t)}))
		}
		return
	}
	alone := fmt.Sprintf("%s_without_%d", o.stage, first+n/2)
	o.subtree(first, n/2, depth)
	o.jumpIf(o.count, atMost, first+n/2, alone)
	o.subtree(first+n/2, n/2, depth+1)
	for i, x := range o.partials[depth] {
		x.set(o.combine(x, o.partials[depth+1][i]))
	}
	o.label(alone)
}

// divide divides the result by the divisor, unless that is zero.
func (o *folder) divide() {
	o.fetch(spare, "pass_divisor")
	o.jumpIf(spare, atMost, 0, o.stage+"_divided")
	o.line(fmt.Sprintf("ADD $pass_divisor, R%d, R%d", arguments, spare))
	divisor := o.do(opToFloat, o.machine.splat(o.kernel, o.laneBits/8, spare))
	for _, x := range o.partials[0] {
		x.set(x.div(divisor))
	}
	o.label(o.stage + "_divided")
}
