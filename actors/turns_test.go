package actors

import (
	"slices"
	"testing"
)

func TestOneCallerHoldsTheTurnAndTheRestGetItInOrder(t *testing.T) {
	m := new(meshState)
	want := func(holders ...uint64) {
		t.Helper()
		var got []uint64
		for _, turn := range m.turns.queue {
			if turn.grant.Team != 0 {
				got = append(got, turn.token)
			}
		}
		if !slices.Equal(got, holders) {
			t.Fatalf("the turn is held by %v, want %v", got, holders)
		}
	}
	for token := range uint64(4) {
		if _, rest, err := m.queueTurn(&request{Token: token, Lives: 1}, nil); err != nil || (rest == nil) != (token == 0) {
			t.Fatalf("caller %d got the error %v, and waits: %t", token, err, rest != nil)
		}
		want(0)
	}
	m.turns.pass(1) // it gives up its wait
	want(0)
	m.turns.pass(0)
	want(2)
	m.turns.pass(2)
	want(3)
	m.turns.pass(3)
	want()
}
