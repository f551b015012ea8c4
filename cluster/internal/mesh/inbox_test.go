package mesh

import (
	"strings"
	"testing"
)

func TestAChunkThatBeganEarlyEndsInTheDestination(t *testing.T) {
	for _, closed := range []bool{false, true} {
		box := &inbox{streams: map[int]*stream{}}
		box.signal.Init()
		place, err := box.land(1, len("early late"))
		if err != nil {
			t.Fatal(err)
		}
		n, _ := place.fill(0, strings.NewReader("early").Read)

		dst, s := []byte("............"), box.stream(1)
		s.posted, s.direct = true, dst
		want, landed := "early late..", len("early late")
		if closed {
			box.close(new(spare))
			want, landed = string(dst), 0
		}
		_, _ = place.fill(n, strings.NewReader(" late").Read)
		place.complete()
		if string(dst) != want || s.landed != landed {
			t.Errorf("closed %v: the destination has %q, of which %d bytes are counted; want %q and %d", closed, dst, s.landed, want, landed)
		}
	}
}
