// Package scenarios holds the scenarios that run in one process, on real
// goroutines. Each iteration has engines of its own. In those named job-, several
// engines stand for the processes of a job, and meet over loopback and shared memory.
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
		{Name: "loops", About: "one call is repeated under one context, which is cancelled while a rank stays away", Run: groupLoops},
		{Name: "scopes", About: "many Runs and opened scopes on one group, of which some fail", Run: manyScopes},
		{Name: "requests", About: "ranks open scopes at once, in which others leave, are stuck or are cancelled", Run: groupRequests},
		{Name: "panics", About: "kernels, devices and reducers panic or call runtime.Goexit", Run: panics},
		{Name: "interrupts", About: "kernels wait for their contexts, which a cancel or another replica's failure must end", Run: interrupts},
		{Name: "streams", About: "many streams on one device and many goroutines on one stream, some failing or cancelled", Run: manyStreams},
		{Name: "variables", About: "concurrent updates of a mirrored variable, checked for linearizability", Run: variables},
		{Name: "steps", About: "updates of many variables and an optimiser's steps, each taken whole or not at all", Run: allOrNone},
		{Name: "large-ops", About: "large ops and long programs share cores and reuse memory, while some are cancelled", Run: largeOps},
		{Name: "gradients", About: "tapes on a parallel device, sharing a variable, while replicas fail", Run: gradients},
		{Name: "graphs", About: "a graph grows while sessions and functions run parts of it", Run: growingGraph},
		{Name: "remote", About: "replicas, variables and copies on workers, of which one closes and is replaced", Run: remoteDevices, Slow: true},
		{Name: "actors", About: "calls of every kind to a mesh of actors, with panics, cancels and deadlines", Run: usersActors},
		{Name: "supervision", About: "trees of actors crash, stop, watch and call each other in cycles", Run: localSupervision},
		{Name: "colliding-ops", About: "ops, updates and a cancel come within microseconds, again and again", Run: collidingOps, Slow: true},
		{Name: "colliding-rounds", About: "the same for the calls of a round", Run: collidingRounds},
		{Name: "colliding-calls", About: "the same for calls to actors whose mailboxes are full", Run: collidingCalls},
		{Name: "colliding-remote", About: "the same for ops on a worker, which must give back all their memory", Run: collidingOnWorkers, Slow: true},
		{Name: "close", About: "Close at any moment, under streams, kernels and rounds", Run: closeAnyMoment},
		{Name: "engines", About: "engines and groups opened and closed in a loop, side by side", Run: engineLoop},
		{Name: "job-rounds", About: "every collective and fault, in shared memory, over TCP and in two levels", Run: jobRounds, Slow: true},
		{Name: "job-collisions", About: "a few rounds are repeated, and cancelled at every point of their way", Run: jobCollisions, Slow: true},
		{Name: "job-bulk", About: "rounds of many MiB, and many at once, cancelled while their data moves", Run: jobBulk, Slow: true},
		{Name: "job-slow-links", About: "large rounds are cancelled on links with a delay and a limit on their rate", Run: jobSlowLinks, Slow: true},
		{Name: "job-slow-readers", About: "rounds of many MiB, and many at once, while readers stall", Run: jobSlowReaders, Slow: true},
		{Name: "job-silence", About: "links drop all that is sent on them, and the job regroups", Run: new(starvations).jobSilence},
		{Name: "job-scopes", About: "requests from several ranks at once, beside Runs that fail", Run: jobScopes, Slow: true},
		{Name: "job-rolling", About: "a rolling job answers requests, while shards join, drain, close and are cut off", Run: jobRolling, Slow: true},
		{Name: "job-elastic", About: "Elastic trains and shares its state, while processes join, close and are cancelled", Run: jobElastic, Slow: true},
		{Name: "job-gradients", About: "gradients on processes that differ in order, in what they use, and in what they ask for", Run: jobGradients, Slow: true},
		{Name: "job-checkpoints", About: "a series of sharded checkpoints is saved, read and restored, while saves are cancelled", Run: jobCheckpoints},
		{Name: "job-actors", About: "every process calls a mesh of actors, while handlers panic and connections are cut", Run: jobActors, Slow: true},
		{Name: "job-supervision", About: "trees of actors, called from all processes, which also race for their names", Run: jobSupervision},
	}
}
