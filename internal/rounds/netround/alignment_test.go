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
