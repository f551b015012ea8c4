//go:build !race

package program

func scribble([]byte) {}
