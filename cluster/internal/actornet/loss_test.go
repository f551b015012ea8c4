package actornet_test

import (
	"context"
	"testing"

	"go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/actors"
	"github.com/troupe-engine/troupe/cluster"
	"github.com/troupe-engine/troupe/cluster/internal/clustertest"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/testkit/actortest"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

func spawnProbes(t *testing.T, p *process, where actors.Placement) actors.Mesh[Probe] {
	t.Helper()
	mesh, err := actors.SpawnMesh[Probe](clustertest.Context(t), p.system, "probes", where, "")
	must(t, err)
	return mesh
}

func findProbes(t *testing.T, p *process) actors.Mesh[Probe] {
	t.Helper()
	mesh, err := actors.FindMesh[Probe](clustertest.Context(t), p.system, "probes")
	must(t, err)
	return mesh
}

func expectSums(t *testing.T, mesh actors.Mesh[Probe], want string) {
	t.Helper()
	sums, err := actors.CallAll(clustertest.Context(t), mesh, (*Probe).Sum, actortest.Sum{})
	must(t, err)
	equal(t, sums, want)
}

func awaitGeneration(t *testing.T, p *process, generation int) {
	for e := range p.node.Events(clustertest.Context(t)) {
		if e.Kind == cluster.EventBegan && e.Generation >= generation {
			return
		}
	}
	t.Fatalf("generation %d never began", generation)
}

// admit lets newcomer join with cfg, and returns when every process has it.
func admit(t *testing.T, newcomer *process, cfg cluster.Config, others ...*process) {
	t.Helper()
	ctx := clustertest.Context(t)
	if cfg.Rolling {
		must(t, newcomer.join(t, cfg))
		for _, p := range others {
			awaitGeneration(t, p, newcomer.node.Membership().Generation)
		}
		return
	}
	clustertest.All(t, len(others)+1, func(i int) error {
		if i == len(others) {
			return newcomer.join(t, cfg)
		}
		for {
			if r, err := others[i].node.Regroup(ctx); err != nil || r.Size() > len(others) {
				return err
			}
		}
	})
}

func TestAKilledProcessIsNamedAndItsReplacementGetsMembers(t *testing.T) {
	testenv.Slow(t)
	for name, rolling := range map[string]bool{"ordinary": false, "rolling": true} {
		t.Run(name, func(t *testing.T) {
			ctx, board := clustertest.Context(t), actortest.NewBoard()
			configs := clustertest.Configs(t, 3, func(c *cluster.Config) { c.Rolling = rolling })
			child := startChild(t, configs[1])
			job := newJob(t, board, []cluster.Config{configs[0], configs[2]})
			mesh := spawnProbes(t, job[0], actors.EachRank(1, 0, 2)) // the child gives out the turn
			expectSums(t, mesh, "[3 3 3]")
			for i := range 3 {
				actortest.Do(t, mesh.Member(i), (*Probe).Append, i)
			}
			actortest.Do(t, mesh.Member(2), (*Probe).Watch, mesh.Member(0))
			inRound := actors.StartAll(ctx, mesh, (*Probe).Sum, actortest.Sum{Faults: map[int]string{0: "block"}})
			queued := actors.Start(ctx, mesh.Member(0), (*Probe).Append, 9)

			must(t, child.Kill())
			expect(t, errOf(inRound.Wait(ctx)), collectives.ErrPeerLost, "process 1")
			expect(t, errOf(queued.Wait(ctx)), collectives.ErrPeerLost, "process 1", "probes/0")
			expect(t, actortest.Next(t, board.Ended), collectives.ErrPeerLost, "process 1")
			expect(t, errOf(actors.CallAll(ctx, mesh, (*Probe).Sum, actortest.Sum{})), collectives.ErrPeerLost, "process 1")
			expectSums(t, mesh.Subset(1, 2), "[3 3]")
			expectSums(t, findProbes(t, job[1]).Subset(2, 1), "[3 3]")

			replacement := newProcess(t, board)
			admit(t, replacement, configs[1], job...)
			expectSums(t, mesh, "[3 3 3]")
			logs, err := actors.CallAll(ctx, findProbes(t, replacement), (*Probe).Log, None{})
			must(t, err)
			equal(t, logs, "[[] [1] [2]]")
		})
	}
}

func TestAMeshOutlivesTheProcessThatSpawnedIt(t *testing.T) {
	ctx, board := clustertest.Context(t), actortest.NewBoard()
	configs := clustertest.Configs(t, 2, nil)
	job := newJob(t, board, configs)
	spawned := spawnProbes(t, job[1], actors.EachRank())
	single, err := actors.Spawn[Probe](ctx, job[1].system, "single", "")
	must(t, err)
	found, err := actors.Find[Probe](ctx, job[0].system, "single")
	must(t, err)
	mesh := findProbes(t, job[0])

	// What it told before it left is handled, and what it waited for is cancelled.
	waited := actors.Start(ctx, findProbes(t, job[1]).Member(0), (*Probe).Block, None{})
	actortest.Next(t, board.Entered)
	must(t, actors.Tell(ctx, findProbes(t, job[1]).Member(0), (*Probe).Append, 5))
	must(t, job[1].node.Close())
	expect(t, errOf(waited.Wait(ctx)), context.Canceled)
	expect(t, actortest.Next(t, board.Ended), context.Canceled)
	equal(t, actortest.Do(t, mesh.Member(0), (*Probe).Log, None{}), "[5]")
	expect(t, errOf(actors.Call(ctx, mesh.Member(1), (*Probe).Log, None{})), collectives.ErrPeerLost, "process 1")
	actortest.Do(t, single, (*Probe).Append, 1) // its own actors go on

	expect(t, spawned.Member(1).Wait(ctx), actors.ErrStopped, "left the cluster")

	admit(t, job[1], configs[1], job[0])
	expectSums(t, mesh, "[1 1]")
	expectSums(t, spawned, "[1 1]")                                                                       // which reaches its own process's new member
	expect(t, errOf(actors.Call(ctx, found, (*Probe).Log, None{})), collectives.ErrPeerLost, "process 1") // which was another life's
	must(t, findProbes(t, job[1]).Stop(ctx))
	expect(t, errOf(actors.FindMesh[Probe](ctx, job[0].system, "probes")), troupe.ErrNotFound)
}

func TestACallOutlastsARegroup(t *testing.T) {
	ctx, board := clustertest.Context(t), actortest.NewBoard()
	job := newJob(t, board, clustertest.Configs(t, 2, nil))
	inRound := actors.StartAll(ctx, spawnProbes(t, job[0], actors.EachRank()), (*Probe).Sum, actortest.Sum{Faults: map[int]string{1: "block"}})
	actortest.Next(t, board.Entered)
	clustertest.All(t, 2, func(i int) error { return errOf(job[i].node.Regroup(ctx)) })
	board.Release <- None{}
	sums, err := inRound.Wait(ctx)
	must(t, err)
	equal(t, sums, "[1 1]")
}

func TestAReplacedWorkerGetsAMemberAndAClientsMembersEndWithIt(t *testing.T) {
	ctx, board := clustertest.Context(t), actortest.NewBoard()
	driver, a, b := newProcess(t, board), newProcess(t, board), newProcess(t, board)
	addr := clustertest.FreeAddr(t)
	b.serve(t, addr)
	client := driver.connect(t, a.serve(t, "127.0.0.1").Addr(), addr)
	mesh := spawnProbes(t, driver, actors.EachWorker())
	expectSums(t, mesh, "[1 1]")
	actortest.Do(t, mesh.Member(0), (*Probe).Append, 1)

	must(t, b.engine.Close())
	expect(t, errOf(actors.CallAll(ctx, mesh, (*Probe).Sum, actortest.Sum{})), collectives.ErrPeerLost, "/job:worker/replica:0/task:1")
	newProcess(t, board).serve(t, addr)
	must(t, client.Update(ctx, cluster.Description{Jobs: map[string][]string{"worker": {a.addr, addr}}}))
	expectSums(t, mesh, "[1 1]")
	equal(t, actortest.Do(t, mesh.Member(0), (*Probe).Log, None{}), "[1]")

	member := findProbes(t, a).Member(0)
	must(t, client.Close())
	expect(t, member.Wait(ctx), actors.ErrStopped)
	expect(t, errOf(actors.Call(ctx, mesh.Member(0), (*Probe).Log, None{})), troupe.ErrFailedPrecondition)
}

func TestMistakesInTheConfiguration(t *testing.T) {
	ctx, board := clustertest.Context(t), actortest.NewBoard()
	driver, other := newProcess(t, board), newProcess(t, board)
	expect(t, errOf(cluster.Serve(ctx, other.engine, cluster.WorkerConfig{Listen: "127.0.0.1", Secret: secret, Actors: driver.system})), troupe.ErrInvalidArgument, "another engine")
	plain, err := cluster.Serve(ctx, other.engine, cluster.WorkerConfig{Listen: "127.0.0.1", Secret: secret})
	must(t, err)
	driver.connect(t, plain.Addr())
	expect(t, errOf(actors.SpawnMesh[Probe](ctx, driver.system, "", actors.EachWorker(), "")), troupe.ErrUnavailable, "is Actors set")
	expect(t, errOf(actors.SpawnMesh[Probe](ctx, driver.system, "", actors.EachRank(), "")), troupe.ErrFailedPrecondition)
	expect(t, driver.join(t, clustertest.Configs(t, 1, nil)[0]), troupe.ErrAlreadyExists, "in a cluster already")
}

func TestATraceCrossesProcesses(t *testing.T) {
	spans := tracetest.NewSpanRecorder()
	tracers := trace.NewTracerProvider(trace.WithSpanProcessor(spans))
	job := newJob(t, actortest.NewBoard(), clustertest.Configs(t, 2, nil), troupe.WithTracerProvider(tracers))
	mesh := spawnProbes(t, job[0], actors.EachRank(1))
	ctx, parent := tracers.Tracer("test").Start(clustertest.Context(t), "request")
	must(t, errOf(actors.Call(ctx, mesh.Member(0), (*Probe).Info, None{})))
	var names []string
	for _, s := range spans.Ended() {
		if s.Parent().SpanID() == parent.SpanContext().SpanID() {
			names = append(names, s.Name())
		}
	}
	equal(t, names, "[Add Probe.Info]")
}

// A process that is lost need not answer a Stop. One that lives must, even if the loss of
// a third is why the context ended.
func TestAStopThatIsCancelledForALossDoesNotSucceed(t *testing.T) {
	for name, part := range map[string]func(actors.Mesh[Probe]) actors.Mesh[Probe]{
		"a mesh":   func(m actors.Mesh[Probe]) actors.Mesh[Probe] { return m },
		"a subset": func(m actors.Mesh[Probe]) actors.Mesh[Probe] { return m.Subset(1) },
	} {
		t.Run(name, func(t *testing.T) {
			ctx, board := clustertest.Context(t), actortest.NewBoard()
			mesh := spawnProbes(t, newJob(t, board, clustertest.Configs(t, 2, nil))[0], actors.EachRank())
			defer close(board.Release)
			actors.Start(ctx, mesh.Member(1), (*Probe).Hold, None{})
			actortest.Next(t, board.Entered)

			stopping, cancel := context.WithCancelCause(ctx)
			defer cancel(nil)
			stopped := make(chan error, 1)
			go func() { stopped <- part(mesh).Stop(stopping) }()
			expect(t, errOf(actors.Call(ctx, mesh.Member(1), (*Probe).Log, None{})), actors.ErrStopped)
			cancel(collectives.ErrPeerLost)
			expect(t, actortest.Next(t, stopped), context.Canceled)
		})
	}
}
