// Package ops says what each op means, and issues ops.
//
// Every function here takes a [Dispatcher], usually a stream, and returns a
// [Handle] without waiting for the result. Handles carry errors: an op whose
// input has failed fails with the same error, so a formula needs one check, at
// its end. Values are immutable, and the garbage collector frees them.
//
// An op is a shape rule and a kernel. To add one, fill in a [Def], pass it to
// [Register] or [NewOp], and issue it with [Apply].
//
// Handles, variables, attributes and ops are safe for concurrent use.
package ops
