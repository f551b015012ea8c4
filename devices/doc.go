// Package devices runs ops: on CPUs, on parallel devices, and on devices that
// users write.
//
// Every device is an actor, and an op reaches it as a message. A CPU runs one
// kernel at a time. A parallel device passes each op on to its members, which
// may be parallel themselves; the CPUs and custom devices at the bottom are its
// replicas. When one replica fails, the op fails with that error and the others
// are cancelled. A replica that waits in a collective is free for other ops.
//
// An engine makes the CPUs and the parallel devices, and package cluster adds
// those of other processes. This package exports only what
// it takes to add others: see [Custom] and [Backend].
//
// The interfaces will gain no methods: a further ability will be an interface
// of its own, which the engine looks for at run time.
package devices
