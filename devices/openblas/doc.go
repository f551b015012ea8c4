// Package openblas is a backend that multiplies float32 and float64 matrices
// with OpenBLAS, and leaves every other op to the CPU.
//
//	err := eng.AddBackend(openblas.Backend{})
//	s := eng.Stream(ctx).On("OPENBLAS:0")
//
// The library is loaded at run time, without cgo, on Linux and macOS (amd64 and
// arm64). Importing this package makes a program dynamically linked.
//
// OpenBLAS starts threads of its own, which it keeps until the process ends:
// set OPENBLAS_NUM_THREADS to limit them. A product that has begun cannot be
// interrupted, and its last bits may differ from a CPU device's.
package openblas
