// Package cluster runs collectives across processes. Each process calls [Join],
// and gets a [Node] whose Rank works like a rank of a group in one process.
//
// When a process dies, freezes or is cut off, the rounds that need it fail with
// collectives.ErrPeerLost. The survivors may then call [Node.Regroup] and go on,
// with any newcomers; [Node.Elastic] is that loop. Process 0 keeps the membership,
// and so must live, unless Config.Keeper is set.
//
// A service sets Config.Rolling, so that its members change while its rounds go
// on: see [Node.Hold], [Node.Follow] and [Node.Drain]. In any job, [Node.Members],
// [Node.Health] and [Node.Events] tell who is in it.
//
// The processes of one Linux host share memory, unless Config.Transport says
// otherwise, and those of different hosts use TCP.
//
// One program can also drive the devices of others: they call [Serve], and it
// calls [Connect] with a [Description] of them.
//
// Every connection is authenticated. A Node is safe for concurrent use, and its
// engine's Close closes it.
//
// Importing this package imports gRPC, which adds /debug/requests and
// /debug/events to http.DefaultServeMux.
package cluster
