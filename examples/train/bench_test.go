package main

import (
	"flag"
	"io"
	"strconv"
	"testing"
)

var benchData = flag.String("data", "", "the data set of BenchmarkEpoch (default: the generated one)")

// BenchmarkEpoch is for profiling. Its time includes loading the data.
func BenchmarkEpoch(b *testing.B) {
	if err := attempt(b.Context(), io.Discard, "-data", *benchData, "-epochs", strconv.Itoa(b.N)); err != nil {
		b.Fatal(err)
	}
}
