//go:build !race

package dense

func scribble([]byte) {}
