// Package scenarios holds the scenarios that run in one process, on real
// goroutines. Each iteration has an engine of its own.
package scenarios

import "github.com/troupe-engine/troupe/stress/internal/trial"

// All lists the scenarios.
func All() []trial.Scenario {
	return []trial.Scenario{
		{Name: "replica-loop", About: "pack, multiply and all-reduce, while replicas fail and streams are cancelled", Run: replicaLoop},
		{Name: "close", About: "Close at any moment, under streams and rounds", Run: closeAnyMoment},
	}
}
