package procs

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/actors"
	"github.com/troupe-engine/troupe/cluster"
	"github.com/troupe-engine/troupe/stress/internal/calls"
	"github.com/troupe-engine/troupe/stress/internal/trial"
)

// A Driver makes its process do what the parent says.
type Driver struct{ host *actorHost }

// Send runs two senders, and returns how many faults they injected.
func (*Driver) Send(c *actors.Context, o calls.Orders) (int, error) {
	other, done := o, make(chan error)
	other.Seed++
	var more int
	go func() {
		var err error
		more, err = calls.Send(c, other)
		done <- err
	}()
	faults, err := calls.Send(c, o)
	if failure := errors.Join(err, <-done); failure != nil {
		return 0, errors.New(failure.Error()) // with no kind, so that it cannot pass for a lost process
	}
	return faults + more, nil
}

// Admit returns once the job has size processes, in a generation later than after.
func (d *Driver) Admit(c *actors.Context, q struct{ Size, After int }) (generation int, err error) {
	<-d.host.joined
	node := d.host.node
	ready := func() bool {
		m := node.Membership()
		generation = m.Generation
		return generation > q.After && len(m.Previous) == q.Size
	}
	if d.host.rolling {
		for range node.Events(c) {
			if ready() {
				return generation, nil
			}
		}
		return 0, errors.Join(c.Err(), errors.New("the job ended"))
	}
	for err == nil && !ready() {
		_, err = node.Regroup(c)
	}
	return generation, err
}

// An actorHost is a process of the job, which the parent is too.
type actorHost struct {
	engine  *troupe.Engine
	system  *actors.System
	rolling bool
	node    *cluster.Node
	joined  chan struct{}
}

func newActorHost(b briefing) *actorHost {
	h := &actorHost{engine: must(troupe.New(troupe.WithCPUs(1))), rolling: b.Config.Rolling, joined: make(chan struct{})}
	h.system = must(actors.New(h.engine))
	newDriver := func(*actors.Context, struct{}) (*Driver, error) { return &Driver{h}, nil }
	return must(h, errors.Join(calls.Register(h.system), actors.Register(h.system, newDriver)))
}

func (h *actorHost) join(ctx context.Context, b briefing) (err error) {
	defer close(h.joined)
	b.Config.Actors = h.system
	h.node, err = cluster.Join(ctx, h.engine, b.config())
	return err
}

// hostActors is a child's life in the scenario for actors.
func (c *child) hostActors(orders *json.Decoder) error {
	h := newActorHost(c.briefing)
	defer h.engine.Close()
	err := h.join(context.Background(), c.briefing)
	if err == nil {
		c.dumpUntilDismissed(orders, h.engine)
	}
	return err
}

// killAmongActors has every process call a mesh that has a member in each.
func killAmongActors(j *job) {
	ctx, size := j.Context(), j.template.Config.Size
	j.template.Role, j.template.Config.Local, j.template.Config.Rolling = host, 1, j.OneIn(2)
	j.Figures = nil // they count plays
	for rank := 1; rank < size; rank++ {
		j.start(j.brief(rank))
	}
	h := newActorHost(j.template)
	defer h.engine.Close()
	j.Watch(func() (_, _ string) { return trial.Describe(h.engine), "" })
	if !j.OK(h.join(ctx, j.brief(0)), "Join") {
		return
	}
	drivers := must(actors.SpawnMesh[Driver](ctx, h.system, "", actors.EachRank(), struct{}{}))
	places := j.Perm(size)
	mesh := must(calls.Spawn(ctx, h.system, actors.EachRank(places...), j.Dice))

	// send returns what waits for the senders. That of process spared may fail.
	send := func(n int, doomed string, spared int) (wait func()) {
		sending := make([]*actors.Future[int], size)
		for i := range sending {
			orders := calls.Orders{Mesh: mesh, Seed: j.Uint64(), Calls: n, Doomed: doomed, Handover: spared == places[0]}
			sending[i] = actors.Start(ctx, drivers.Member(i), (*Driver).Send, orders)
		}
		return func() {
			for i, f := range sending {
				faults, err := f.Wait(ctx)
				if j.Injected(faults); i != spared || !errors.Is(err, troupe.ErrUnavailable) {
					j.OK(err, fmt.Sprint("the senders of process ", i))
				}
			}
			j.Advance()
		}
	}
	generation := 1
	for range 3 {
		send(50, "", -1)()
		victim := trial.Pick(j.Dice, j.live()...)
		rank := victim.Config.Rank
		wait := send(200, fmt.Sprintf("process %d ", rank), rank)
		j.pause(50 * time.Millisecond)
		j.kill(victim)
		j.awaitExit(victim)
		j.start(j.brief(rank)) // a rolling job lets it in while the senders go on
		wait()

		survivors := slices.DeleteFunc(j.Perm(size), func(i int) bool { return i == rank })
		generations, err := actors.CallAll(ctx, drivers.Subset(survivors...), (*Driver).Admit, struct{ Size, After int }{size, generation})
		if !j.OK(err, "letting the replacement in") {
			return
		}
		generation = slices.Max(generations)
	}
	send(50, "", -1)()
	j.OK(mesh.Stop(ctx), "Stop")
}
