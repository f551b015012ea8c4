package checkpoint_test

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/checkpoint"
	"github.com/troupe-engine/troupe/cluster"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/loopback"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
	"github.com/troupe-engine/troupe/tensor"
)

func init() { roles["worker"] = worker }

// atStep10 has enough besides w that a hand-over takes many rounds.
func atStep10() *checkpoint.Checkpoint {
	c := pair(10, 4<<20)
	c.Tensors["w"] = tensor.Vector([]float32{7})
	return c
}

// doomed is a context that kills its process at a chosen round: each asks for the
// deadline once.
type doomed struct {
	context.Context
	left atomic.Int32
}

func (d *doomed) Deadline() (time.Time, bool) {
	if d.left.Add(-1) < 0 {
		die()
	}
	return d.Context.Deadline()
}

// worker shares its state in every generation, and otherwise waits at barriers
// for a rank to be lost. A founder has the state. A doomed one dies in Share.
func worker(args []string) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	cfg := must(cluster.FromEnv())
	cfg.MinSize = cfg.Size
	node, err := cluster.Join(ctx, must(troupe.New()), cfg)
	if err != nil {
		return err
	}
	var state *checkpoint.Checkpoint
	sharing := ctx
	switch args[0] {
	case "founder":
		state = atStep10()
	case "doomed":
		d := &doomed{Context: ctx}
		d.left.Store(4) // the split, the offers and two of the broadcasts
		sharing = d
	}
	for r := node.Rank(); ; {
		shared, err := checkpoint.Share(sharing, r, state)
		if err == nil {
			state = shared
			fmt.Printf("step %d, w = %v, intact %t\n", state.Step, state.Tensors["w"], equal(state, atStep10()))
		} else {
			fmt.Println(err)
		}
		for err == nil {
			err = collectives.Barrier(ctx, r)
		}
		if !errors.Is(err, collectives.ErrPeerLost) {
			return err
		}
		if r, err = node.Regroup(ctx); err != nil {
			return err
		}
	}
}

func TestAReplacementGetsTheStateEvenIfTheFirstDiesInTheHandOver(t *testing.T) {
	testenv.Slow(t)
	env := []string{"TROUPE_SIZE=3", "TROUPE_ADDR=" + must(loopback.FreeAddr()), "TROUPE_SECRET=" + rand.Text()}
	var (
		processes [3]*os.Process
		outputs   [3]*bufio.Reader
	)
	start := func(rank int, kind string) {
		cmd := command(t, "worker", kind)
		cmd.Env = append(append(cmd.Env, env...), fmt.Sprint("TROUPE_RANK=", rank))
		outputs[rank], cmd.Stderr = bufio.NewReader(must(cmd.StdoutPipe())), os.Stderr
		is(t, cmd.Start(), nil)
		processes[rank] = cmd.Process
		t.Cleanup(func() { _ = cmd.Wait() }) // the end of the test has killed it
	}
	say := func(want string, ranks ...int) {
		t.Helper()
		for _, rank := range ranks {
			if line, err := outputs[rank].ReadString('\n'); !strings.Contains(line, want) {
				t.Fatalf("rank %d said %q, with the error %v, want %q", rank, line, err, want)
			}
		}
	}
	const resumed = "step 10, w = float32[1] [7], intact true"
	for rank := range 3 {
		start(rank, "founder")
	}
	say(resumed, 0, 1, 2)

	is(t, processes[2].Kill(), nil)
	start(2, "fresh")
	say(resumed, 0, 1, 2)

	is(t, processes[2].Kill(), nil)
	start(2, "doomed")
	say("sharing a checkpoint: broadcast", 0, 1)
	start(2, "fresh")
	say(resumed, 0, 1, 2)
}
