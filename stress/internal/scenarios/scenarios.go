// Package scenarios holds the scenarios that run in one process, on real
// goroutines. Each iteration has an engine of its own.
package scenarios

import (
	"github.com/troupe-engine/troupe/stress/internal/play"
	"github.com/troupe-engine/troupe/stress/internal/trial"
)

// All lists the scenarios.
func All() []trial.Scenario {
	return []trial.Scenario{
		{Name: "replica-loop", About: "pack, multiply and all-reduce, while replicas fail and streams are cancelled", Run: replicaLoop},
		{Name: "nested", About: "collective ops at each level of a nested device, while replicas fail", Run: nestedDevices},
		{Name: "collectives", About: "every collective, on several keys at once, in subgroups and started ahead", Run: everyCollective},
		{Name: "cancel-storm", About: "ranks cancel and abort before, during and after their rounds", Run: rounds(play.Cancel, play.Storm, play.EarlyCancel, play.Abort)},
		{Name: "mismatch", About: "a rank brings another collective, length or step, or a bad argument", Run: rounds(play.Mismatch, play.BadArgument)},
		{Name: "late-ranks", About: "a rank comes after the deadline, or after a quorum's cut-off", Run: rounds(play.Late, play.Straggler)},
		{Name: "scopes", About: "many Runs and opened scopes on one group, of which some fail", Run: manyScopes},
		{Name: "panics", About: "kernels, devices and reducers panic or call runtime.Goexit", Run: panics},
		{Name: "streams", About: "many streams on one device, sharing tensors, some failing or cancelled", Run: manyStreams},
		{Name: "variables", About: "concurrent updates of a mirrored variable, checked for linearizability", Run: variables},
		{Name: "gradients", About: "tapes on a parallel device, sharing a variable, while replicas fail", Run: gradients},
		{Name: "graphs", About: "a graph grows while sessions and functions run parts of it", Run: growingGraph},
		{Name: "remote", About: "replicas and a variable on workers, of which one closes and is replaced", Run: remoteDevices},
		{Name: "actors", About: "calls of every kind to a mesh of actors, with panics, cancels and deadlines", Run: usersActors},
		{Name: "close", About: "Close at any moment, under streams, kernels and rounds", Run: closeAnyMoment},
		{Name: "engines", About: "engines and groups opened and closed in a loop, side by side", Run: engineLoop},
	}
}
