package remote_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/cluster"
	"github.com/troupe-engine/troupe/cluster/internal/clustertest"
	"github.com/troupe-engine/troupe/collectives"
	. "github.com/troupe-engine/troupe/internal/testkit/enginetest"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

const childVariable = "TROUPE_TEST_WORKER"

// serveAsChild is a worker until its input ends. It answers each line with the
// size of its live heap.
func serveAsChild(addr string) {
	hooks.Store("stall", func(k *ops.KernelContext) error {
		fmt.Println("stalled")
		return Await(k, nil)
	})
	ops.Register(ops.Def{Name: "Disputed", Outputs: 2, Shape: describeOp.Def().Shape, Kernel: describeOp.Def().Kernel})
	e, _ := troupe.New(troupe.WithCPUs(1))
	w, err := cluster.Serve(context.Background(), e, cluster.WorkerConfig{Listen: addr, Secret: os.Getenv("TROUPE_SECRET")})
	fmt.Println(w.Addr())
	for in := bufio.NewScanner(os.Stdin); err == nil && in.Scan(); {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		fmt.Println(stats.HeapAlloc, w.Memory())
	}
	if err := errors.Join(err, e.Close(), goleak.Find()); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// A child is a worker in a process of its own.
type child struct {
	*site
	cmd    *exec.Cmd
	in     io.WriteCloser
	out    *bufio.Reader
	killed bool
}

func (s *site) start(task int, addr string) *child {
	c := &child{site: s, cmd: exec.Command(os.Args[0])}
	c.cmd.Env = append(os.Environ(), childVariable+"="+addr, "TROUPE_SECRET="+s.config.Secret, testenv.ChildRace)
	c.cmd.Stderr = os.Stderr
	in, inErr := c.cmd.StdinPipe()
	out, outErr := c.cmd.StdoutPipe()
	s.OK(errors.Join(inErr, outErr, c.cmd.Start()))
	c.in, c.out = in, bufio.NewReader(out)
	s.Cleanup(func() {
		if in.Close(); !c.killed {
			s.OK(c.cmd.Wait())
		}
	})
	s.addrs[task] = c.line()
	return c
}

func (c *child) line() string {
	line, err := c.out.ReadString('\n')
	c.OK(err)
	return strings.TrimSpace(line)
}

// kill returns when the process is dead.
func (c *child) kill() time.Time {
	c.killed = true
	c.cmd.Process.Kill()
	c.cmd.Wait()
	return time.Now()
}

func (c *child) memory() (heap, tensors int) {
	fmt.Fprintln(c.in)
	first, second, _ := strings.Cut(c.line(), " ")
	heap, _ = strconv.Atoi(first)
	tensors, _ = strconv.Atoi(second)
	return heap, tensors
}

// stall returns once the op's kernel has begun. That never ends by itself.
func (c *child) stall(task int) ops.Handle {
	h := ops.Apply(c.at(task), probeOp, ops.NewAttrs("hook", "stall"), Num(c.S, 0))[0]
	c.line()
	return h
}

func TestAKilledWorkerIsReportedWithinASecond(t *testing.T) {
	testenv.Slow(t)
	large, _ := tensor.Zeros(tensor.Uint8, 32*mebibyte)
	// midway returns when a transfer has been given its room, and so is under way.
	midway := func(c *child) {
		c.eventually("the copy begins", func() bool { _, n := c.memory(); return n >= large.Len() })
	}
	for name, begin := range map[string]func(victim, other *child) ops.Handle{
		"op": func(victim, _ *child) ops.Handle { return ops.Neg(victim.at(1), victim.stall(2)) },
		"upload": func(victim, _ *child) ops.Handle {
			victim.stall(2) // so that the copy cannot end
			defer midway(victim)
			return ops.Copy(victim.S, ops.Const(victim.S, large), cpu(2))
		},
		"copy between workers": func(victim, other *child) ops.Handle {
			x := ops.Fill(victim.at(2), ops.Scalar(victim.S, uint8(1)), large.Len())
			victim.OK(x.Wait(victim.Context()))
			victim.stall(2)
			defer midway(other)
			return ops.Copy(victim.S, ops.Copy(victim.S, x, cpu(1)), cpu(2))
		},
		"round": func(victim, _ *child) ops.Handle {
			p := victim.across()
			victim.Reads(ops.AllReduce(p, Num(p, 1), collectives.Sum), "float32 2")
			victim.stall(2)
			defer victim.multiplies(cpu(1)) // which follows task 1's arrival at the round
			return ops.AllReduce(p, Num(p, 1), collectives.Sum)
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := emptySite(New(t))
			other, victim := s.start(1, "127.0.0.1"), s.start(2, clustertest.FreeAddr(t))
			s.connect()
			kept := variable(s.at(1), 7)
			h := begin(victim, other)
			death := victim.kill()
			s.Fails(h, troupe.ErrUnavailable)
			if took := time.Since(death); took > time.Second {
				t.Errorf("the error came after %v", took)
			}

			s.start(2, s.addrs[2])
			s.update()
			s.Reads(ops.AllReduce(s.across(), kept.Read(s.S), collectives.Sum), "float32 14")
		})
	}
}

func TestAWorkerWithOtherOpsSaysSo(t *testing.T) {
	s := emptySite(New(t))
	s.start(1, "127.0.0.1")
	s.connect()
	for name, want := range map[string]error{"Unheard": troupe.ErrNotFound, "Disputed": troupe.ErrInvalidArgument} {
		ops.Register(ops.Def{Name: name, Shape: describeOp.Def().Shape, Kernel: describeOp.Def().Kernel})
		op, err := ops.Lookup(name)
		s.OK(err)
		s.Fails(ops.Apply(s.at(1), op, ops.Attrs{})[0], want, name, "the worker")
	}
	s.multiplies(cpu(1))
}

func chain(d ops.Dispatcher, x ops.Handle, length int) ops.Handle {
	for one := Num(d, 1); length > 0; length-- {
		x = ops.Add(d, x, one)
	}
	return x
}

func TestAWorkersMemoryIsFlat(t *testing.T) {
	testenv.Slow(t)
	s := emptySite(New(t))
	c := s.start(1, "127.0.0.1")
	s.connect()
	batch := 10_000
	if testenv.Race {
		batch = 2_000
	}
	x := Num(s.S, 0)
	var heaps []int
	for range 10 {
		x = chain(s.at(1), x, batch)
		s.OK(x.Wait(s.Context()))
		s.eventually("the chain is freed", func() bool { _, tensors := c.memory(); return tensors < 4<<10 })
		heap, _ := c.memory()
		heaps = append(heaps, heap)
	}
	s.Reads(x, fmt.Sprint("float32 ", 10*batch))
	t.Log("live heap after each tenth:", heaps)
	// Keeping as little as a slot for each op would pass this bound.
	if growth := slices.Min(heaps[7:]) - slices.Max(heaps[:3]); growth > 5*batch*40 {
		t.Errorf("the worker's heap grew by %d bytes: %v", growth, heaps)
	}
}

// BenchmarkPipelining compares a chain of 10,000 ops with the same ops, each waited for.
func BenchmarkPipelining(b *testing.B) {
	const length = 10_000
	s := emptySite(New(b))
	s.start(1, "127.0.0.1")
	s.connect()
	d := s.at(1)
	var chained, stepped time.Duration
	for b.Loop() {
		start := time.Now()
		x := chain(d, Num(d, 0), length)
		s.OK(x.Wait(s.Context()))
		chained, start = chained+time.Since(start), time.Now()
		for range length {
			x = chain(d, x, 1)
			s.OK(x.Wait(s.Context()))
		}
		stepped += time.Since(start)
	}
	b.ReportMetric(float64(chained.Nanoseconds())/float64(b.N*length), "ns/chained-op")
	b.ReportMetric(float64(stepped.Nanoseconds())/float64(b.N*length), "ns/round-trip")
	b.ReportMetric(float64(chained)/float64(stepped), "ratio")
}
