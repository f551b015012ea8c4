package scenarios

import (
	"github.com/troupe-engine/troupe/actors"
	"github.com/troupe-engine/troupe/stress/internal/calls"
	"github.com/troupe-engine/troupe/stress/internal/trial"
)

func usersActors(t *trial.Trial) {
	s := newStage(t)
	system := must(actors.New(s.engine))
	t.OK(calls.Register(system), "Register")
	mesh := must(calls.Spawn(t.Context(), system, actors.EachReplica(s.parallel), t.Dice))
	t.Each(4, func(_ int, d *trial.Dice) {
		faults, err := calls.Send(t.Context(), calls.Orders{Mesh: mesh, Seed: d.Uint64(), Calls: 30})
		t.Injected(faults)
		t.OK(err, "a sender")
	})
	if t.OneIn(2) { // otherwise the engine's Close stops them
		t.OK(mesh.Stop(t.Context()), "Stop")
	}
}
