package remote

import "testing"

// A cancel ends an op at once, so its kernel may reserve memory afterwards.
func TestAnOpKeepsNoMemoryThatItReservesAfterItsEnd(t *testing.T) {
	a, c := &account{memory: &memory{limit: 1000}}, new(claim)
	reserve := func(bytes int64) {
		a.add(bytes, true)
		c.keep(a, bytes)
	}
	reserve(100)
	kept := c.close()
	if reserve(20); kept != 100 || a.inUse() != 100 {
		t.Errorf("it kept %d bytes, and %d are in use; want 100", kept, a.inUse())
	}
}
