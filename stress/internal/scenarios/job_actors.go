package scenarios

import (
	"time"

	"github.com/troupe-engine/troupe/actors"
	"github.com/troupe-engine/troupe/internal/testkit/slowlink"
	"github.com/troupe-engine/troupe/stress/internal/calls"
	"github.com/troupe-engine/troupe/stress/internal/trial"
)

// startWithActors gives each process a system, and has them join.
func (j *job) startWithActors(register func(*actors.System) error) (systems []*actors.System) {
	for _, p := range j.processes {
		p.config.Actors = must(actors.New(p.engine))
		systems = append(systems, must(p.config.Actors, register(p.config.Actors)))
	}
	j.start()
	return systems
}

func jobActors(t *trial.Trial) {
	j := newJob(t)
	j.config.Rolling = t.OneIn(2)
	j.addAlike(t.Between(2, 3), t.Between(1, 2), j.anyTransport())
	for _, p := range j.processes[1:] {
		j.relayTo(p, slowlink.Link{})
	}
	systems := j.startWithActors(calls.Register)
	mesh := must(calls.Spawn(t.Context(), trial.Pick(t.Dice, systems...), actors.EachRank(), t.Dice))
	send := func(cut bool) {
		t.Each(2*len(systems), func(i int, d *trial.Dice) {
			found := must(actors.FindMesh[calls.Member](t.Context(), systems[i/2], mesh.Name()))
			faults, err := calls.Send(t.Context(), calls.Orders{Mesh: found, Seed: d.Uint64(), Calls: 25, Cut: cut})
			t.Injected(faults)
			t.OK(err, "a sender")
		})
	}
	send(false)
	if t.OneIn(2) {
		relay, pause := trial.Pick(t.Dice, j.processes[1:]...).relay, time.Duration(t.Between(1, 10))*time.Millisecond
		defer t.Go(func() {
			time.Sleep(pause)
			t.Injected(relay.Cut())
		})()
		send(true)
		return
	}
	t.OK(mesh.Stop(t.Context()), "Stop")
}

func jobSupervision(t *trial.Trial) {
	j := newJob(t)
	j.addAlike(t.Between(2, 3), 1, j.anyTransport())
	l := newLives(t)
	l.disturb(j.startWithActors(l.register))
}
