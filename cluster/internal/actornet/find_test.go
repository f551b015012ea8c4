package actornet_test

import (
	"testing"

	"github.com/troupe-engine/troupe/actors"
	"github.com/troupe-engine/troupe/cluster"
	"github.com/troupe-engine/troupe/cluster/internal/clustertest"
	"github.com/troupe-engine/troupe/internal/testkit/actortest"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

// A Neighbour greets the next member of its mesh when it starts.
type Neighbour struct{ greeted chan<- int }

func (n *Neighbour) Greet(c *actors.Context, _ None) (None, error) {
	n.greeted <- c.Member()
	return None{}, nil
}

func TestConstructorsFindTheirMeshWithAllItsMembers(t *testing.T) {
	ctx, greeted := clustertest.Context(t), make(chan int, 3)
	job := newJob(t, actortest.NewBoard(), clustertest.Configs(t, 3, nil))
	for _, p := range job {
		must(t, actors.Register(p.system, func(c *actors.Context, _ []byte) (*Neighbour, error) {
			ring, err := actors.FindMesh[Neighbour](c, c.System(), "ring")
			if err != nil {
				return nil, err
			}
			return &Neighbour{greeted}, actors.Tell(c, ring.Member((c.Member()+1)%ring.Size()), (*Neighbour).Greet, None{})
		}))
	}
	for range 5 {
		// Large arguments keep the processes from getting their members at the same time.
		ring, err := actors.SpawnMesh[Neighbour](ctx, job[0].system, "ring", actors.EachRank(), make([]byte, 1<<20))
		must(t, err)
		var greetings [3]int
		for range greetings {
			greetings[actortest.Next(t, greeted)]++
		}
		equal(t, greetings, "[1 1 1]")
		must(t, ring.Stop(ctx))
	}
}

func TestAReplacementThatFindsAMeshHasItsMember(t *testing.T) {
	testenv.Slow(t)
	ctx, board := clustertest.Context(t), actortest.NewBoard()
	configs := clustertest.Configs(t, 2, func(c *cluster.Config) { c.Rolling = true })
	job := newJob(t, board, configs)
	// Large arguments take longer to arrive than the answer to FindMesh.
	must(t, errOf(actors.SpawnMesh[Probe](ctx, job[0].system, "probes", actors.EachRank(), string(make([]byte, 8<<20)))))
	must(t, job[1].engine.Close())
	replacement := newProcess(t, board)
	must(t, replacement.join(t, configs[1]))
	actortest.Do(t, findProbes(t, replacement).Member(1), (*Probe).Append, 1)
}
