//go:build !linux && !darwin

package dense

func physicalMemory() uint64 { return 0 }
