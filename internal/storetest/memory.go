package storetest

import (
	"runtime"
	"testing"

	"github.com/troupe-engine/troupe/checkpoint"
	"github.com/troupe-engine/troupe/tensor"
)

// SavesInLittleMemory saves one tensor of just over 2 GiB. It counts every
// allocation, freed or not, which bounds the peak from above.
func SavesInLittleMemory(t *testing.T, location string, limitMiB float64) {
	if testing.Short() {
		t.Skip("writes 2 GiB")
	}
	f := &fixture{T: t}
	large, err := tensor.Zeros(tensor.Float32, 1<<29+1)
	f.is(err, nil)
	last := tensor.Scalar(int8(7)) // the narrowest comes last in the file
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f.is(checkpoint.Save(t.Context(), location, &checkpoint.Checkpoint{Tensors: map[string]*tensor.Tensor{"large": large, "last": last}}), nil)
	runtime.ReadMemStats(&after)
	allocated := float64(after.TotalAlloc-before.TotalAlloc) / (1 << 20)
	if t.Logf("saving 2 GiB allocated %.1f MiB", allocated); allocated >= limitMiB {
		t.Errorf("that is not under %v MiB", limitMiB)
	}

	file, err := checkpoint.Open(t.Context(), location)
	f.is(err, nil)
	defer file.Close()
	if got, err := file.Tensor(t.Context(), "last"); err != nil || !tensor.Equal(got, last) {
		t.Errorf("past 2 GiB lies %v, with the error %v, want %v", got, err, last)
	}
}
