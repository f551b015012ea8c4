// Package etcd keeps a job's membership in etcd, so that any of its processes
// may die, rank 0 too.
//
// The processes append their requests to a log under one prefix, and each
// applies that log to its own copy of the membership. A process's heartbeat is
// an etcd lease. Values are signed with keys derived from the job's secrets;
// etcd's own TLS and access control are the client's to set up.
package etcd
