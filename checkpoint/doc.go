// Package checkpoint saves named tensors and variables as safetensors files,
// and loads such files whoever wrote them.
//
// [Save] writes one file. [Load] reads one, or a model's folder or index, and [Open]
// reads single tensors or parts of them. A [Series] keeps the last few steps of a
// job. [Variables] moves values between a [Checkpoint] and devices, and [Share] moves
// a Checkpoint between ranks. [SaveShards] saves one that no process holds whole.
//
// A location is a path on the local disk, or a URL whose scheme picks a [Store].
// Package checkpoint/blob adds the cloud ones.
//
// A save is visible whole or not at all, and is durable once it has returned. A
// load gives exactly what was saved, or an error that matches [ErrDamaged].
package checkpoint
