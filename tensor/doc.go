// Package tensor holds element types, shapes and dense values.
//
// A [Tensor] is immutable, so any number of goroutines and devices may share
// one, and the garbage collector frees it. Its elements lie in row-major order.
// [New], [Values], [FromBytes] and [FromMatrix] copy. [Wrap], [View],
// [WrapDense] and [ViewDense] share memory with the caller, who promises not to
// write to it.
//
// Bad input is an error, never a panic. A negative length, a shape whose
// elements cannot be counted in an int, and more than [MaxRank] axes are invalid
// arguments. A tensor larger than the machine's memory, or one for which the
// process's container has no room, is refused as resource exhausted. These
// checks come before any allocation.
package tensor
