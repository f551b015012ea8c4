// Package shm shares memory between the processes of one Linux host.
//
// All of it is in segments. A segment is a sealed memfd that its maker can write
// and others can only read, so every byte has one writer, and no process can hold
// a lock when it dies. Segments have no name in any file system: they need no room
// in /dev/shm, and vanish with the last process that maps them.
//
// Two processes that have an authenticated connection call [Pair]. Each then has a
// ring to the other, and can read the other's segment of boards, on which
// package board lays out the data of large collectives.
package shm
