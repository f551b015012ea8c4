package remote_test

import (
	"crypto/rand"
	"fmt"
	"os"
	"runtime"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/cluster"
	"github.com/troupe-engine/troupe/cluster/internal/clustertest"
	"github.com/troupe-engine/troupe/internal/testkit/enginetest"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
	"github.com/troupe-engine/troupe/internal/wiring/seal"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/scheduler"
	"github.com/troupe-engine/troupe/tensor"
)

func TestMain(m *testing.M) {
	if addr := os.Getenv(childVariable); addr != "" {
		serveAsChild(addr)
	}
	testenv.Overlap(4)
	goleak.VerifyTestMain(m, goleak.Cleanup(testenv.Exit))
}

// A site is a client, task 0 of the job localhost, with workers as tasks 1 and 2.
type site struct {
	*enginetest.Fixture
	config  cluster.ClientConfig
	limit   int64
	addrs   []string
	workers []*cluster.Worker // by task
	engines [3]*troupe.Engine // of the workers in this process
	client  *cluster.Client
}

func newSite(t testing.TB, edits ...func(*site)) *site { return siteOf(enginetest.New(t), edits...) }

func bothModes(t *testing.T, test func(s *site)) {
	enginetest.BothModes(t, func(f *enginetest.Fixture) { test(siteOf(f)) })
}

func siteOf(f *enginetest.Fixture, edits ...func(*site)) *site {
	s := emptySite(f, edits...)
	s.serve(1, "127.0.0.1")
	s.serve(2, "127.0.0.1")
	s.connect()
	return s
}

func emptySite(f *enginetest.Fixture, edits ...func(*site)) *site {
	s := &site{Fixture: f, config: cluster.ClientConfig{Secret: rand.Text()}, addrs: make([]string, 3), workers: make([]*cluster.Worker, 3)}
	for _, edit := range edits {
		edit(s)
	}
	return s
}

func (s *site) serve(task int, addr string) {
	s.Helper()
	s.engines[task] = clustertest.Engine(s, troupe.WithCPUs(2))
	w, err := cluster.Serve(s.Context(), s.engines[task],
		cluster.WorkerConfig{Listen: addr, Secret: s.config.Secret, Plaintext: s.config.Plaintext, Transport: s.config.Transport, MemoryLimit: s.limit})
	s.OK(err)
	s.workers[task], s.addrs[task] = w, w.Addr()
}

func (s *site) description() cluster.Description {
	return cluster.Description{Jobs: map[string][]string{"localhost": s.addrs}}
}

func (s *site) connect() {
	s.Helper()
	var err error
	s.client, err = cluster.Connect(s.Context(), s.Engine, s.description(), s.config)
	s.OK(err)
}

func (s *site) update() {
	s.Helper()
	s.OK(s.client.Update(s.Context(), s.description()))
}

// another returns a second client of the same workers.
func (s *site) another() *site {
	other := *s
	other.Fixture = enginetest.New(s.TB)
	other.connect()
	return &other
}

func cpu(task int) string { return device("localhost", task, 0) }

func device(job string, task, index int) string {
	return fmt.Sprintf("/job:%s/replica:0/task:%d/device:CPU:%d", job, task, index)
}

func (s *site) at(task int) *scheduler.Stream { return s.S.On(cpu(task)) }

// across is a stream on a new parallel device over the two workers.
func (s *site) across() *scheduler.Stream { return s.S.On(s.Parallel(cpu(1), cpu(2))) }

// each checks the scalars of a parallel tensor.
func (s *site) each(h ops.Handle, want ...float32) {
	s.Helper()
	for i, component := range ops.Unpack(s.S, h, len(want)) {
		s.Reads(component, fmt.Sprint("float32 ", want[i]))
	}
}

// multiplies checks that a device works.
func (s *site) multiplies(device string) {
	s.Helper()
	a, b := ops.Copy(s.S, enginetest.M(s.S), device), ops.Copy(s.S, enginetest.M(s.S), device)
	product := ops.MatMul(s.S.On(device), a, b)
	s.On(product, device)
	s.Reads(product, enginetest.PrintedMM)
	s.Reads(ops.Copy(s.S, product, "CPU:0"), enginetest.PrintedMM)
}

func variable(d ops.Dispatcher, value float32) ops.Variable {
	v := ops.NewVariable(d, tensor.Float32)
	v.Assign(d, enginetest.Num(d, value))
	return v
}

// eventually waits for a state that no event announces, collecting garbage meanwhile.
func (s *site) eventually(what string, reached func() bool) {
	s.Helper()
	for ctx := clustertest.Context(s); !reached(); time.Sleep(time.Millisecond) {
		if runtime.GC(); ctx.Err() != nil {
			s.Fatalf("waited in vain until %s", what)
		}
	}
}

// hooks holds the kernels of Probe, which workers in this process share.
var hooks sync.Map

var probeOp, _ = ops.Register(ops.Def{
	Name: "Probe", Inputs: 1, Attrs: ops.NewAttrs("hook", ""), NoGradient: true,
	Shape: func(c *ops.ShapeContext) error {
		c.SetOutput(0, c.Input(0))
		return nil
	},
	Kernel: func(k *ops.KernelContext) error {
		k.SetOutput(0, k.Input(0))
		hook, _ := hooks.Load(ops.Attr[string](k.Attrs(), "hook"))
		return hook.(func(*ops.KernelContext) error)(k)
	},
})

// through returns x by way of a kernel that calls hook.
func through(d ops.Dispatcher, x ops.Handle, hook func(*ops.KernelContext) error) ops.Handle {
	name := rand.Text()
	hooks.Store(name, hook)
	return ops.Apply(d, probeOp, ops.NewAttrs("hook", name), x)[0]
}

// A gate holds kernels until it opens or they are cancelled.
type gate struct {
	entered, cancelled chan int // replicas
	open               chan struct{}
}

func newGate() *gate { return &gate{make(chan int, 8), make(chan int, 8), make(chan struct{})} }

func (g *gate) hold(k *ops.KernelContext) error {
	g.entered <- k.Replica()
	err := enginetest.Await(k, g.open)
	if err != nil {
		g.cancelled <- k.Replica()
	}
	return err
}

// block keeps a device busy, from a stream of its own.
func (s *site) block(device string) *gate {
	g, own := newGate(), s.Engine.Stream(s.Context()).On(device)
	through(own, enginetest.Num(own, 0), g.hold)
	<-g.entered
	return g
}

// awaitQueued returns when n ops wait in the mailbox of a worker's first CPU.
func (s *site) awaitQueued(task, n int) {
	s.Helper()
	inside, err := troupe.Internal(seal.Key{}).Of(s.engines[task])
	s.OK(err)
	s.eventually(fmt.Sprint(n, " ops are queued"), func() bool { return inside.Devices().Snapshot()[0].Queued == n })
}
