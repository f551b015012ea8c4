// Package membership decides who is in a job. It holds no goroutine, lock,
// clock or connection: time is an argument, so a test can choose every order.
//
// Each process has a [Member], which sends a [Request] to the keeper and gets a
// [Notice] back. Both directions are ordered and lose nothing, until they break
// for good. The keeper's decisions are those of a [Roster], which depend only on
// the order of the requests. Process 0 orders them itself, in a [Keeper], which
// adds the leases. With etcd, every process applies one log to its own Roster.
//
// A job has one generation at a time, and the next begins when every member is Ready.
// In a rolling job the next begins as soon as anything changes, beside the older ones,
// and each of those retires when all its live members have released it.
package membership
