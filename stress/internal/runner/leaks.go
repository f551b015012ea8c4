package runner

import (
	"fmt"
	"os"
	"runtime"

	"go.uber.org/goleak"
)

const (
	// The runtime never frees the records of goroutines and threads, and
	// libraries fill tables on first use.
	heapSlack = 4 << 20
	// Each search by goleak itself waits about half a second for stragglers.
	leakSearches = 8
)

// A Level is what the process holds while no scenario runs.
type Level struct {
	heap  uint64
	files int // 0 where the system does not list them
}

// Measure returns the present level.
func Measure() Level {
	// The first use of a pipe or a socket opens the runtime's poller for good.
	if r, w, err := os.Pipe(); err == nil {
		r.Close()
		w.Close()
	}
	files, _ := os.ReadDir("/dev/fd") // before a collection can close what was dropped
	runtime.GC()
	runtime.GC() // the second empties the pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return Level{stats.HeapAlloc, len(files)}
}

// Restored checks that the process is back at the level.
func (before Level) Restored() error {
	err := goleak.Find()
	for i := 1; err != nil && i < leakSearches; i++ {
		err = goleak.Find()
	}
	if err != nil {
		return fmt.Errorf("goroutines were left running: %w", err)
	}
	switch after := Measure(); {
	case after.files > before.files:
		return fmt.Errorf("%d files were open before, and %d after", before.files, after.files)
	case after.heap > before.heap+heapSlack:
		return fmt.Errorf("the heap held %d bytes before, and %d after", before.heap, after.heap)
	}
	return nil
}
