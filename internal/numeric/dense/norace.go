//go:build !race

package dense

// Scribble does nothing without the race detector.
func Scribble([]byte) {}
