// Package kernels holds the engine's numerical inner loops.
//
// Each kernel has a plain Go twin that defines its result. On amd64, generated
// assembly replaces the twin when the CPU has AVX2, FMA and F16C, unless the
// build has the noasm tag. The generator is internal/tools/genkernels.
//
// Assembly and twin give the same bits, apart from a NaN's sign and payload.
// The exceptions are Multiply, Exp, Tanh and Sigmoid, whose assembly uses fused
// multiply-adds and may differ from the twin by rounding.
//
// Kernels run on the calling goroutine, keep none of their arguments and may be
// called concurrently. They trust their callers to have checked users' input:
// a slice that is too short is a bug, and panics before it is overrun.
package kernels

//go:generate go -C ../../tools tool genkernels ../numeric/kernels
