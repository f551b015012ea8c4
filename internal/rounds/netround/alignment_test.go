package netround

import (
	"bytes"
	"strings"
	"testing"
	"time"
)

func TestAPayloadIsAlignedInItsMessage(t *testing.T) {
	for keyBytes := range 2 * Alignment {
		m := &Message{kind: stepMessage, summary: summary{payload: []byte("data")}}
		m.series.Key = strings.Repeat("k", keyBytes)
		head, payload := m.Encode([]byte("before"), time.Now)
		head = head[len("before"):]
		got, rest, err := Decode(append(head, payload...), time.Now)
		if len(head)%Alignment != 0 || err != nil || len(rest) > 0 || !bytes.Equal(got.payload, m.payload) {
			t.Fatalf("with a key of %d bytes, a head of %d decodes as %+v, %q, %v", keyBytes, len(head), got, rest, err)
		}
	}
}

func TestLargeSharesAreAlignedAndCoverTheWhole(t *testing.T) {
	const n, seats = 100_003, 8
	covered := 0
	for seat := range seats {
		s := share(n, seat, seats)
		if covered += s.hi - s.lo; s.lo%Alignment != 0 || s.hi-s.lo > n/seats+2*Alignment {
			t.Errorf("seat %d has %v", seat, s)
		}
	}
	if covered != n {
		t.Errorf("the shares have %d elements of %d", covered, n)
	}
}
