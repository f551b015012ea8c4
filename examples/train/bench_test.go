package main

import (
	"io"
	"testing"
)

// BenchmarkEpoch times 32 steps on two replicas. It is for profiling.
func BenchmarkEpoch(b *testing.B) {
	set, _ := parse(nil, io.Discard)
	set.epochs, set.rate = b.N, 0.001
	if err := run(b.Context(), io.Discard, set); err != nil {
		b.Fatal(err)
	}
}
