// Package cancellation carries the first cause of a cancel from a
// context.Context to everything that works on its behalf.
//
// When one replica of an op fails, the others are cancelled, and their errors
// are only echoes. A [Scope] keeps the error that came first. Every op has one,
// under its stream's context, and that is the context which its kernels see.
// A Scope is also a context to give to a stream, to cancel all of its ops.
package cancellation
