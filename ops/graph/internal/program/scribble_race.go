//go:build race

package program

// scribble spoils memory that nobody may rely on, so that tests catch a kernel
// that counts on zeros, and a value that is read after its release.
func scribble(data []byte) {
	data[0] = 0xa5
	for done := 1; done < len(data); done *= 2 {
		copy(data[done:], data[:done])
	}
}
