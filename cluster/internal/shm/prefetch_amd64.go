//go:build !noasm

package shm

// prefetch asks for all of b's cache lines at once, and does not wait for them.
//
//go:noescape
func prefetch(b []byte)
