package main

import (
	"slices"
	"strings"
)

// A kernel is one assembly function in the making. Only constants and variables
// may live across a jump backwards.
type kernel struct {
	*file
	laneBits int
	digits   int  // how many bits of a float result must be right
	single   bool // loads and stores take one element; only NEON has this
	lacking  bool // the machine cannot run it

	interleaved int // how many steps each vector took in interleave

	steps     []step
	slots     []*slot
	pointers  pointer
	constants map[[2]uint64]value
}

// A slot is where a value lives.
type slot struct {
	mask, variable bool
	constant       *[2]uint64
	uses, lastUse  int
}

// A step is an instruction, or a few.
type step struct {
	result *slot
	args   []*slot
	// reuses lists the args whose register the result may take, the best first.
	reuses []int
	text   func(result int, args []int) string
}

// fits reports whether s may write its result to v.
func (s step) fits(v *slot) bool {
	i := slices.Index(s.args, v)
	return i < 0 || slices.Contains(s.reuses, i)
}

func (f *file) newKernel(laneBits int) *kernel {
	k := &kernel{file: f, laneBits: laneBits, pointers: firstFree, constants: map[[2]uint64]value{}}
	k.digits = k.fractionBits() + 1
	return k
}

func (k *kernel) lanes() int { return 8 * k.machine.vectorBytes() / k.laneBits }

func (k *kernel) newValue(s slot) value {
	k.slots = append(k.slots, &s)
	return value{k, &s}
}

// compute appends a step that gives a new value.
func (k *kernel) compute(s step, args ...value) value {
	result := k.newValue(slot{})
	s.result = result.slot
	k.perform(s, args...)
	return result
}

func (k *kernel) perform(s step, args ...value) {
	for _, arg := range args {
		arg.uses++
		s.args = append(s.args, arg.slot)
	}
	k.steps = append(k.steps, s)
}

// interleave has the steps that body emits for each of n vectors take turns.
func (k *kernel) interleave(n int, body func(int)) {
	start := len(k.steps)
	for i := range n {
		body(i)
	}
	apart := slices.Clone(k.steps[start:])
	k.interleaved = len(apart) / n
	for i, s := range apart {
		k.steps[start+i%k.interleaved*n+i/k.interleaved] = s
	}
}

func (k *kernel) line(text string) { k.perform(step{text: func(int, []int) string { return text }}) }

func (k *kernel) label(name string) { k.line(name + ":") }

func (k *kernel) variable() value { return k.newValue(slot{variable: true}) }

// set assigns to a variable. A value that was computed last goes straight there, and must not be used again.
func (v value) set(x any) {
	if n := len(v.k.steps); v.k.steps[n-1].result == v.k.of(x).slot && v.k.steps[n-1].fits(v.slot) {
		v.k.steps[n-1].result = v.slot
		return
	}
	v.k.perform(step{text: func(_ int, r []int) string { return v.k.machine.copyVector(r[0], r[1]) }}, v, v.k.of(x))
}

func (k *kernel) newPointer() pointer {
	k.pointers++
	return k.pointers - 1
}

// field loads a field of the argument, by its name in go_asm.h, into a new register.
func (k *kernel) field(name string) pointer {
	p := k.newPointer()
	k.fetch(p, name)
	return p
}

func (k *kernel) fetch(to pointer, field string) { k.line(k.machine.fetch(to, arguments, field)) }
func (k *kernel) copyPointer(to, from pointer)   { k.line(k.machine.copyPointer(to, from)) }
func (k *kernel) addPointer(to, from pointer)    { k.line(k.machine.addPointer(to, from)) }
func (k *kernel) advance(p pointer, by int)      { k.line(k.machine.advance(p, by)) }

func (k *kernel) addField(to pointer, field string) {
	k.fetch(spare, field)
	k.addPointer(to, spare)
}

func (k *kernel) jumpIf(p pointer, c condition, n int, label string) {
	k.line(k.machine.jumpIf(p, c, n, label))
}

// repeat takes by from count, and goes back to label while some is left.
func (k *kernel) repeat(count pointer, by int, label string) {
	k.advance(count, -by)
	k.jumpIf(count, above, 0, label)
}

// assemble returns the function's body. The registers that it does not need
// otherwise hold its commonest constants, and the rest are loaded for each use.
func (k *kernel) assemble() (body string, ok bool) {
	available, _ := k.machine.registers()
	if k.lacking || !k.fitsRegisters() {
		return "", false
	}
	_, needed, _ := k.allocate(nil)
	held := slices.DeleteFunc(slices.Clone(k.slots), func(s *slot) bool { return s.constant == nil || s.uses == 0 })
	needsPool := len(held) > 0
	slices.SortStableFunc(held, func(a, b *slot) int { return b.uses - a.uses })
	lines, _, _ := k.allocate(held[:min(len(held), available-needed)])

	var text strings.Builder
	for line := range strings.Lines(k.machine.enter(needsPool) + "\n" + strings.Join(lines, "\n") + "\n" + k.machine.leave() + "\n") {
		if !strings.HasSuffix(line, ":\n") {
			text.WriteString("\t")
		}
		text.WriteString(line)
	}
	return text.String(), true
}

func (k *kernel) fitsRegisters() bool {
	vectors, masks := k.machine.registers()
	_, vectorsNeeded, masksNeeded := k.allocate(nil)
	return vectorsNeeded <= vectors && masksNeeded <= masks
}

// allocate gives each value a register, and counts them.
func (k *kernel) allocate(held []*slot) (lines []string, vectorsNeeded, masksNeeded int) {
	for i, s := range k.steps {
		for _, arg := range s.args {
			arg.lastUse = i
		}
	}
	var vectors, masks registerFile
	_, maskCount := k.machine.registers()
	fileOf := func(s *slot) *registerFile {
		if s.mask && maskCount > 0 {
			return &masks
		}
		return &vectors
	}
	load := func(s *slot) { lines = append(lines, k.machine.constant(vectors.take(s), k.offsetOf(*s.constant))) }
	for _, s := range k.slots {
		if s.variable {
			vectors.take(s)
		}
	}
	for _, s := range held {
		load(s)
	}
	for i, s := range k.steps {
		ends := func(v *slot) bool {
			if v.constant != nil {
				return !slices.Contains(held, v) && (v.lastUse <= i || !slices.Contains(k.steps[i+1].args, v))
			}
			return !v.variable && v.lastUse <= i
		}
		args := make([]int, len(s.args))
		for j, arg := range s.args {
			if arg.constant != nil && !slices.Contains(vectors, arg) {
				load(arg)
			}
			args[j] = slices.Index(*fileOf(arg), arg)
		}
		result := -1
		if s.result != nil && s.result.variable {
			result = slices.Index(vectors, s.result)
		} else if s.result != nil {
			in := fileOf(s.result)
			if j := slices.IndexFunc(s.reuses, func(j int) bool { return ends(s.args[j]) && fileOf(s.args[j]) == in }); j >= 0 {
				result = args[s.reuses[j]]
				(*in)[result] = s.result
			} else {
				result = in.take(s.result)
			}
		}
		lines = append(lines, s.text(result, args))
		vectors.release(ends)
		masks.release(ends)
	}
	return lines, len(vectors), len(masks)
}

// A registerFile says what each register holds. It grows as needed.
type registerFile []*slot

func (f *registerFile) take(s *slot) int {
	if !slices.Contains(*f, nil) {
		*f = append(*f, nil)
	}
	register := slices.Index(*f, nil)
	(*f)[register] = s
	return register
}

func (f registerFile) release(ends func(*slot) bool) {
	for register, s := range f {
		if s != nil && ends(s) {
			f[register] = nil
		}
	}
}
