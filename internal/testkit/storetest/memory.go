package storetest

import (
	"runtime"
	"testing"

	"github.com/troupe-engine/troupe/checkpoint"
	"github.com/troupe-engine/troupe/tensor"
)

// Allocated counts every byte that f allocates, freed or not, which bounds its
// peak from above.
func Allocated(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

// SavesInLittleMemory saves one tensor of just over 2 GiB, under measure.
func SavesInLittleMemory(t *testing.T, location string, limitMiB float64, measure func(save func()) (bytes uint64)) {
	if testing.Short() {
		t.Skip("writes 2 GiB")
	}
	f := &fixture{T: t}
	large, err := tensor.Zeros(tensor.Float32, 1<<29+1)
	f.is(err, nil)
	last := tensor.Scalar(int8(7)) // the narrowest comes last in the file
	c := &checkpoint.Checkpoint{Tensors: map[string]*tensor.Tensor{"large": large, "last": last}}
	extra := float64(measure(func() { f.is(checkpoint.Save(t.Context(), location, c), nil) })) / (1 << 20)
	runtime.KeepAlive(c)
	if t.Logf("saving 2 GiB took %.1f MiB", extra); extra >= limitMiB {
		t.Errorf("that is not under %v MiB", limitMiB)
	}

	file, err := checkpoint.Open(t.Context(), location)
	f.is(err, nil)
	defer file.Close()
	if got, err := file.Tensor(t.Context(), "last"); err != nil || !tensor.Equal(got, last) {
		t.Errorf("past 2 GiB lies %v, with the error %v, want %v", got, err, last)
	}
}
