//go:build !amd64 || noasm

package shm

func prefetch([]byte) {}
