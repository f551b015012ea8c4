// Package remote runs one engine's ops on the devices of another, a worker.
//
// For each client, a worker keeps a table of tensors that never change.
// The client sends orders, each naming its inputs and outputs in that table, and
// may send an order before its inputs exist. The worker passes each to its
// device's actor when they do, and answers with types and shapes only. Variables,
// streams and parallel devices are the client's alone.
//
// Orders and answers are records in actors' messages, on a [control.Link].
// Tensors of any size go by connections of their own, as do rounds, so that
// neither holds up a cancel or a heartbeat.
package remote
