package actornet_test

import (
	"testing"

	"go.uber.org/goleak"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/actors"
	"github.com/troupe-engine/troupe/cluster"
	"github.com/troupe-engine/troupe/cluster/internal/clustertest"
	"github.com/troupe-engine/troupe/internal/testkit/actortest"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

func TestMain(m *testing.M) {
	serveIfChild()
	testenv.Overlap(3)
	goleak.VerifyTestMain(m, goleak.Cleanup(testenv.Exit))
}

type (
	Probe = actortest.Probe
	None  = actortest.None
)

var must, expect, equal = actortest.Must, actortest.Expect, actortest.Equal

func errOf[T any](_ T, err error) error { return err }

// A process is an engine that stands for one.
type process struct {
	engine *troupe.Engine
	system *actors.System
	node   *cluster.Node
	addr   string // of its worker
}

func newProcess(t testing.TB, board *actortest.Board, opts ...troupe.Option) *process {
	p := &process{engine: clustertest.Engine(t, append(opts, troupe.WithCPUs(2))...)}
	var err error
	p.system, err = actors.New(p.engine)
	must(t, err)
	must(t, actors.Register(p.system, board.New))
	return p
}

func (p *process) join(t testing.TB, cfg cluster.Config) (err error) {
	cfg.Actors = p.system
	p.node, err = cluster.Join(clustertest.Context(t), p.engine, cfg)
	return err
}

func newJob(t testing.TB, board *actortest.Board, configs []cluster.Config, opts ...troupe.Option) (job []*process) {
	for range configs {
		job = append(job, newProcess(t, board, opts...))
	}
	clustertest.All(t, len(job), func(i int) error { return job[i].join(t, configs[i]) })
	return job
}

func systemsOf(processes ...*process) (systems []*actors.System) {
	for _, p := range processes {
		systems = append(systems, p.system)
	}
	return systems
}

func TestContractInAJob(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	for name, edit := range map[string]func(*cluster.Config){
		"ordinary": nil,
		"rolling, over TCP, with two ranks in one process": func(c *cluster.Config) {
			c.Rolling, c.Transport, c.Local = true, cluster.TransportTCP, 1+c.Rank%2
		},
	} {
		t.Run(name, func(t *testing.T) {
			board, where := actortest.NewBoard(), actors.EachRank()
			if edit != nil {
				where = actors.EachRank(1, 3, 2) // none in the process that spawns them
			}
			job := newJob(t, board, clustertest.Configs(t, 3, edit))
			actortest.Run(t, actortest.Stage{Board: board, Systems: systemsOf(job...), Where: where})
		})
	}
}

const secret = "a secret for the tests"

func (p *process) serve(t testing.TB, addr string) *cluster.Worker {
	w, err := cluster.Serve(clustertest.Context(t), p.engine, cluster.WorkerConfig{Listen: addr, Secret: secret, Actors: p.system})
	must(t, err)
	p.addr = w.Addr()
	return w
}

func (p *process) connect(t testing.TB, addrs ...string) *cluster.Client {
	d := cluster.Description{Jobs: map[string][]string{"worker": addrs}}
	c, err := cluster.Connect(clustertest.Context(t), p.engine, d, cluster.ClientConfig{Secret: secret, Actors: p.system})
	must(t, err)
	return c
}

func TestContractOnWorkers(t *testing.T) {
	t.Parallel()
	board := actortest.NewBoard()
	client, a, b := newProcess(t, board), newProcess(t, board), newProcess(t, board)
	client.connect(t, a.serve(t, "127.0.0.1").Addr(), b.serve(t, "127.0.0.1").Addr())
	device, err := client.engine.Parallel("/job:worker/replica:0/task:0/device:CPU:1", "CPU:0", "/job:worker/replica:0/task:1/device:CPU:0")
	must(t, err)
	actortest.Run(t, actortest.Stage{Board: board, Systems: systemsOf(client, a, b), Where: actors.EachReplica(device)})
}
