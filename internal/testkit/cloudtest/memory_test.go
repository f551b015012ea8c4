//go:build linux

package cloudtest

import (
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/troupe-engine/troupe/internal/testkit/storetest"
)

// peakOf returns how far f raises the kernel's peak of resident memory. It runs
// under a memory limit, as a program short of memory would: beside a large
// tensor, the collector otherwise sees no reason to start.
func peakOf(t *testing.T, f func()) uint64 {
	debug.FreeOSMemory()
	var heap runtime.MemStats
	runtime.ReadMemStats(&heap)
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(int64(heap.Sys-heap.HeapReleased) + 64<<20))
	const resetPeak = "5"
	if err := os.WriteFile("/proc/self/clear_refs", []byte(resetPeak), 0); err != nil {
		t.Fatal(err)
	}
	before := residentPeak(t)
	t.Logf("with garbage, %d MiB were allocated", storetest.Allocated(f)>>20)
	return residentPeak(t) - before
}

func residentPeak(t *testing.T) uint64 {
	status, err := os.ReadFile("/proc/self/status")
	if err != nil {
		t.Fatal(err)
	}
	var kiB uint64
	_, field, _ := strings.Cut(string(status), "VmHWM:")
	if _, err := fmt.Sscan(field, &kiB); err != nil {
		t.Fatal(err)
	}
	return kiB << 10
}
