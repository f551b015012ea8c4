//go:build race

package dense

// Scribble makes a test fail if a kernel leaves an element unwritten. Fresh
// memory is mostly zero, which would hide that.
func Scribble(bytes []byte) {
	if len(bytes) > 0 {
		bytes[0] = 0xa5
	}
	for done := 1; done < len(bytes); done *= 2 {
		copy(bytes[done:], bytes[:done])
	}
}
