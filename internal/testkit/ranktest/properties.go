package ranktest

import (
	"context"
	"flag"
	"fmt"
	"math"
	"runtime/debug"
	"slices"
	"testing"
	"unsafe"

	"pgregory.net/rapid"

	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
	"github.com/troupe-engine/troupe/tensor"
)

var properties = topic{name: "properties", realClock: true, everywhere: []func(*fixture){
	randomRoundsMatchTheModel, everyTypeAndOpMatchesTheModel, lengthsAtTheLargeBoundariesMatchTheModel, buffersMayPassTwoGiB,
}}

// An element is a model with its type hidden.
type element struct {
	name string
	size int
	ops  []collectives.Op
	try  func(world, trial) error
}

func (e element) GoString() string { return e.name }

func (m model[T]) element() element {
	var zero T
	return element{fmt.Sprintf("%T", zero), int(unsafe.Sizeof(zero)), m.ops, m.try}
}

var elements = []element{
	float32s.element(), floats[float64]().element(), bools().element(),
	halves(tensor.F16.Float32, tensor.F16FromFloat32).element(), halves(tensor.BF16.Float32, tensor.BF16FromFloat32).element(),
	integers[int]().element(), integers[int8]().element(), integers[int16]().element(), integers[int32]().element(), integers[int64]().element(),
	integers[uint8]().element(), integers[uint16]().element(), integers[uint32]().element(), integers[uint64]().element(),
}

const (
	kiB = 1 << 10
	miB = 1 << 20
)

// boundaries lists the lengths at which the engine changes its method, up to
// those that hold budget elements over all ranks.
func boundaries(elemSize, ranks, budget int) []int {
	lengths := []int{0, ranks, 64, 256, 512, 768} // a kernel's block, and whole chunks
	for bytes := 16; bytes <= 256*kiB; bytes *= 2 {
		// Vectors, scratch space, sweeps and frames count one buffer. The
		// inline limit and chunks count all ranks, and pieces are one rank's share.
		lengths = append(lengths, bytes/elemSize, bytes/elemSize/ranks, bytes/elemSize*ranks)
	}
	for slots := 2; slots <= 8; slots++ { // a tree's scratch space is shared among its slots
		lengths = append(lengths, 512/slots/elemSize, 16*kiB/slots&^63/elemSize)
	}
	lengths = slices.DeleteFunc(lengths, func(n int) bool { return n*ranks > budget })
	slices.Sort(lengths)
	return slices.Compact(lengths)
}

// sizes returns all, or only few where each rank is costly and the run is light.
func (f *fixture) sizes(all []int, few ...int) []int {
	if light() && !f.OneProcess {
		return few
	}
	return all
}

func randomRoundsMatchTheModel(f *fixture) {
	budget := 1 << 18
	if light() {
		budget = 1 << 14
	}
	sizes := f.sizes(counting(17), 1, 2, 4, 7)
	if testenv.Quick() {
		budget, sizes = 1<<12, f.sizes([]int{1, 2, 3, 8, 17}, 2, 5)
		if checks := flag.Lookup("rapid.checks"); !f.OneProcess && checks.Value.String() == checks.DefValue {
			f.ok(checks.Value.Set("30")) // each transport draws others
			defer checks.Value.Set(checks.DefValue)
		}
	}
	for _, size := range sizes {
		f.Run(fmt.Sprint(size, " ranks"), func(t *testing.T) {
			w := (&fixture{T: t, Transport: f.Transport, ctx: t.Context()}).world(size)
			rapid.Check(t, func(t *rapid.T) {
				e := pick(t, "element", elements)
				length := pick(t, "boundary", boundaries(e.size, size, budget))
				if err := e.try(w, trial{
					kind:    pick(t, "kind", trialKinds),
					op:      pick(t, "op", e.ops),
					length:  max(length+pick(t, "offset", []int{0, -1, 1, 2, 13}), 0),
					root:    pick(t, "root", counting(size)) - 1,
					inPlace: rapid.Bool().Draw(t, "in place"),
					even:    rapid.Bool().Draw(t, "even"),
					atomic:  pick(t, "atomic", []bool{false, false, false, true}),
					seed:    rapid.Uint64().Draw(t, "seed"),
				}); err != nil {
					t.Fatal(err)
				}
			})
		})
	}
}

// pick is rapid.SampledFrom without its leaning towards the first choices.
func pick[T any](t *rapid.T, label string, choices []T) T {
	index := 0
	for _, bit := range rapid.SliceOfN(rapid.Bool(), 10, 10).Draw(t, label) {
		if index *= 2; bit {
			index++
		}
	}
	return choices[index%len(choices)]
}

func everyTypeAndOpMatchesTheModel(f *fixture) {
	seed := uint64(0)
	for _, size := range f.sizes([]int{3, 11}, 3) { // within one fold, and past it
		w := f.world(size)
		for _, e := range elements {
			for _, kind := range trialKinds {
				ops := e.ops
				if slices.Contains(movingKinds, kind) {
					ops = ops[:1]
				}
				for _, op := range ops {
					for _, inPlace := range []bool{false, true} {
						if seed++; !sampled(seed) {
							continue
						}
						f.ok(e.try(w, trial{kind: kind, op: op, length: 128/e.size + 37, root: int(seed) % size, inPlace: inPlace, seed: seed}))
					}
				}
			}
		}
	}
}

func lengthsAtTheLargeBoundariesMatchTheModel(f *fixture) {
	seed := uint64(0)
	for _, size := range f.sizes([]int{2, 5}, 3) {
		w := f.world(size)
		limits := []int{32 * kiB / size, 64 * kiB, 256 * kiB, 2 * miB / size, miB, 4 * miB}
		if light() {
			limits = limits[:3]
		}
		for _, limit := range limits {
			for i, kind := range trialKinds {
				for offset := -1; offset <= 1; offset++ {
					if seed++; !sampled(seed) {
						continue
					}
					e := elements[(i+offset+1)%2] // float32 or float64, in which the order shows
					f.ok(e.try(w, trial{
						kind: kind, op: collectives.Sum, length: limit/e.size + offset,
						root: int(seed) % size, inPlace: seed%2 == 0, even: offset == 0, seed: seed,
					}))
				}
			}
		}
	}
}

// buffersMayPassTwoGiB needs 4 GiB of memory.
func buffersMayPassTwoGiB(f *fixture) {
	if light() || math.MaxInt == math.MaxInt32 {
		f.Skip("not with -race, -short or 32-bit addresses")
	}
	if f.SkipTwoGiB {
		f.Skip("another transport moves two ranks' data in the same way")
	}
	defer debug.FreeOSMemory()
	// The period is prime, so an offset that wraps at a power of two shows.
	const period = 65_521
	bytes := integers[uint8]()
	srcs := bytes.inputs(1, collectives.Sum, filled(2, period))
	want := bytes.reduce(collectives.Sum, srcs)

	f.worldWith(2, Options{RoundTimeout: 10 * patience}).all(func(ctx context.Context, r *rank) error {
		// slices.Repeat would copy a GiB at once, which can stop every goroutine for seconds.
		buf := make([]uint8, (1<<31/period+2)*period)
		for part := range slices.Chunk(buf, period) {
			copy(part, srcs[r.ID()])
		}
		holds := func(err error) error {
			for part := range slices.Chunk(buf, period) {
				if err == nil && !identical(part, want) {
					err = sameBits(part, want)
				}
			}
			return err
		}
		if err := holds(collectives.AllReduce(ctx, r, buf, buf, collectives.Sum)); err != nil {
			return err
		}
		if r.ID() == 0 {
			clear(buf)
		}
		return holds(collectives.Broadcast(ctx, r, buf, 1))
	})
}

// sampled picks the trials of a sweep to run: all, or a fifth in a quick run.
func sampled(trial uint64) bool { return !testenv.Quick() || trial%5 == 0 }

// light says that the largest inputs would take too long.
func light() bool { return testenv.Race || testing.Short() }
