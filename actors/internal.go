package actors

import (
	"context"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/wiring"
	"github.com/troupe-engine/troupe/internal/wiring/peers"
	"github.com/troupe-engine/troupe/internal/wiring/seal"
)

// Internal is how package cluster connects a system to others. Programs cannot call it,
// and it is outside the promise of compatibility.
func Internal(seal.Key) inner { return inner{} }

type inner struct{}

// Check returns an error unless s is the system of engine.
func (inner) Check(s *System, engine wiring.Engine) error {
	if err := s.check(context.Background()); err != nil {
		return err
	}
	if s.engine != engine {
		return errs.Invalid("the system of actors belongs to another engine")
	}
	return nil
}

// Attach puts s in a cluster, until the result is closed.
func (inner) Attach(s *System, cfg peers.Config) (peers.Endpoint, error) {
	n, err := s.attach(cfg)
	if err != nil {
		return nil, err
	}
	return n, nil
}
