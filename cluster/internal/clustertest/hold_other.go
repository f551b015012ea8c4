//go:build !linux

package clustertest

// holdCore leaves it to its caller's loop to keep the core busy.
func holdCore() {}
