package actors

import (
	"errors"
	"testing"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/wiring/peers"
)

func TestACallThatAFormerHomeOrderedIsRefused(t *testing.T) {
	runs := []peers.Run{{Process: peers.Process{ID: 1}}, {Process: peers.Process{ID: 2}}}
	before := &party{Runs: runs, Home: 0, Version: 1, Turn: grant{Team: 1, Epoch: 5}}
	after := &party{Runs: runs, Home: 1, Version: 2, Turn: grant{Team: 3, Epoch: 1}}
	s := &System{meshes: map[uint64]*meshState{0: {layout: &layout{Follows: true}}}}
	for _, p := range []*party{before, after} {
		if _, err := s.teamFor(p); err != nil {
			t.Fatal(err)
		}
	}
	if _, err := s.teamFor(before); !errors.Is(err, errs.Unavailable) {
		t.Errorf("the late call got %v", err)
	}
	if _, err := s.teamFor(after); err != nil {
		t.Errorf("the next call got %v", err)
	}
}
