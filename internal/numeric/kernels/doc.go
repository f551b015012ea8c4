// Package kernels holds the engine's numerical inner loops.
//
// Each kernel has a plain Go twin that defines its result. Generated assembly
// replaces the twin on amd64 with AVX2, FMA and F16C, or with AVX-512, and on
// arm64, unless the build has the noasm tag. The generators are in internal/tools.
//
// Assembly and twin give the same bits, apart from a NaN's sign and payload.
// The exceptions are Multiply and the approximated functions, such as Exp, whose
// assembly uses fused multiply-adds and may differ from the twin by rounding.
//
// Kernels run on the calling goroutine, keep none of their arguments and may be
// called concurrently. They trust their callers to have checked users' input:
// a slice that is too short is a bug, and panics before it is overrun.
package kernels

//go:generate go -C ../../tools tool genkernels ../numeric/kernels
//go:generate go -C ../../tools tool genvector ../numeric/kernels
