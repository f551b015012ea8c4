package procs

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/cluster"
	"github.com/troupe-engine/troupe/stress/internal/service"
	"github.com/troupe-engine/troupe/stress/internal/trial"
)

// serveAsShard is a child's life in the scenario for rolling jobs. It drains when dismissed.
func (c *child) serveAsShard(orders *json.Decoder) error {
	ctx, engine := context.Background(), must(troupe.New(troupe.WithCPUs(1)))
	defer engine.Close()
	node, err := cluster.Join(ctx, engine, c.config())
	if err != nil {
		return err
	}
	answered := make(chan error, 1)
	go func() { answered <- service.Answer(ctx, node, 1) }()
	c.dumpUntilDismissed(orders, engine)
	return errors.Join(node.Drain(ctx), <-answered)
}

// rollUnderLoad has the parent be the front. Only a shard that is killed may miss a request.
func rollUnderLoad(j *job) {
	size := j.template.Config.Size
	j.template.Role, j.template.Config.Local, j.template.Config.Rolling = shard, 1, true
	j.Figures = nil // they count plays
	for rank := 1; rank < size; rank++ {
		j.start(j.brief(rank))
	}
	engine := must(troupe.New(troupe.WithCPUs(1)))
	j.Cleanup(func() { j.OK(engine.Close(), "Close") }) // after the shards have drained
	j.Watch(func() (_, _ string) { return trial.Describe(engine), "" })
	front, err := cluster.Join(j.Context(), engine, j.brief(0).config())
	if !j.OK(err, "Join") {
		return
	}
	load := service.StartLoad(j.Trial, front)
	defer load.Stop()
	settle := func() []cluster.Member {
		processes := []int{0}
		for _, p := range j.live() {
			processes = append(processes, p.Config.Rank)
		}
		defer j.pause(3 * time.Millisecond)
		return load.AwaitAnswer(processes...)
	}
	for range 4 {
		members, victim := settle(), trial.Pick(j.Dice, j.live()...)
		old := service.MemberOf(members, victim.Config.Rank)
		if j.OneIn(2) {
			load.Excuse(old)
			j.kill(victim)
			j.awaitExit(victim)
			settle()
			j.start(j.brief(old.Process))
			continue
		}
		release := load.HoldOld(front)
		defer release() // if the trial fails
		j.start(j.brief(old.Process))
		settle()
		j.inject("drain", victim)
		victim.dismiss()
		settle()
		release() // which the drain waits for
		j.awaitExit(victim)
	}
	settle()
}
