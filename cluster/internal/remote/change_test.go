package remote_test

import (
	"context"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/cluster"
	"github.com/troupe-engine/troupe/cluster/internal/clustertest"
	"github.com/troupe-engine/troupe/collectives"
	. "github.com/troupe-engine/troupe/internal/testkit/enginetest"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
	"github.com/troupe-engine/troupe/ops"
)

func TestRenamingTheJob(t *testing.T) {
	bothModes(t, func(s *site) {
		kept := ops.Copy(s.S, M(s.S), cpu(1))
		s.update()
		s.Reads(kept, PrintedM)
		s.multiplies(cpu(1))
		f := s.trace([]ops.Spec{anyFloats}, func(d ops.Dispatcher, x []ops.Handle) ops.Handle { return ops.MatMul(d, x[0], x[0]) })
		s.Reads(f.Call(s.S, M(s.S))[0], PrintedMM)

		s.OK(s.client.Update(s.Context(), cluster.Description{Jobs: map[string][]string{"worker": s.addrs}, Job: "worker"}))
		s.Fails(ops.Copy(s.S, M(s.S), cpu(1)), troupe.ErrInvalidArgument, cpu(1))
		s.multiplies(device("worker", 1, 0))
		s.multiplies(device("worker", 0, 0))
		s.Reads(f.Call(s.S, M(s.S))[0], PrintedMM)
	})
}

func TestReplacingATask(t *testing.T) {
	for _, samePort := range []bool{false, true} {
		s := newSite(t)
		p := s.across()
		local, old, kept, mirrored := variable(s.at(0), 1), variable(s.at(1), 2), variable(s.at(2), 3), variable(p, 4)
		value := ops.Neg(s.at(1), Num(s.S, 5))
		f := s.trace(nil, func(d ops.Dispatcher, _ []ops.Handle) ops.Handle { return ops.Neg(ops.On(d, cpu(1)), Num(d, 6)) })
		s.Reads(f.Call(s.S)[0], "float32 -6")
		s.OK(s.S.Sync(s.Context()))
		addr := "127.0.0.1"
		if samePort {
			s.OK(s.workers[1].Close())
			addr = s.addrs[1]
		}
		s.serve(1, addr)
		s.update()

		fresh := variable(s.at(1), 7)
		_, err := value.Value(s.Context())
		s.Is(err, troupe.ErrFailedPrecondition)
		for _, h := range []ops.Handle{
			old.Read(s.S), old.Assign(s.S, Num(s.S, 9)), old.Destroy(s.S), ops.Neg(s.at(1), value), ops.Neg(s.at(2), value), ops.Neg(p, Num(s.S, 1)),
		} {
			s.Fails(h, troupe.ErrFailedPrecondition, "task:1 has been replaced")
		}
		s.Reads(fresh.Read(s.S), "float32 7")
		s.Reads(kept.Read(s.S), "float32 3")
		s.Reads(local.Read(s.S), "float32 1")
		s.OK(local.Destroy(s.S).Wait(s.Context()))
		s.Reads(f.Call(s.S)[0], "float32 -6")
		survivor := ops.Unpack(s.S, mirrored.Read(s.S), 2)[1]
		s.Reads(ops.AllReduce(s.across(), survivor, collectives.Sum), "float32 8")
	}
}

func TestAddingAndRemovingTasks(t *testing.T) {
	s := newSite(t)
	kept, third := variable(s.at(2), 3), s.addrs[1]
	s.addrs = append(s.addrs, clustertest.FreeAddr(t))
	s.addrs[1] = ""
	s.Is(s.client.Update(s.Context(), s.description()), troupe.ErrUnavailable, "task:3", s.addrs[3])
	s.multiplies(cpu(1))

	g := s.block(cpu(1))
	pending := ops.Neg(s.at(1), Num(s.S, 1))
	s.addrs[3] = third
	s.update()
	s.Fails(pending, troupe.ErrFailedPrecondition, "removed")
	<-g.cancelled
	s.multiplies(cpu(3))
	s.Reads(kept.Read(s.S), "float32 3")
	if slices.Contains(s.Engine.Devices(), cpu(1)) {
		t.Errorf("the devices are %v", s.Engine.Devices())
	}
}

func TestAnEngineTakesItsJobsName(t *testing.T) {
	f := New(t)
	variables := []ops.Variable{variable(f.S, 0)}
	var client *cluster.Client
	for _, job := range []string{"abc", "def"} {
		d := cluster.Description{Jobs: map[string][]string{job: {"127.0.0.1:7000"}}, Job: job}
		var err error
		if client == nil {
			client, err = cluster.Connect(f.Context(), f.Engine, d, cluster.ClientConfig{Secret: strings.Repeat("s", 16)})
		} else {
			err = client.Update(f.Context(), d)
		}
		f.OK(err)
		v := variable(f.S, 1)
		f.On(v.Handle(), device(job, 0, 0))
		variables = append(variables, v)
	}
	for _, v := range variables {
		f.OK(v.Destroy(f.S).Wait(f.Context()))
	}
}

func TestEarlierNamesOutliveARenaming(t *testing.T) {
	s := emptySite(New(t))
	s.serve(1, "127.0.0.1")
	first := s.Parallel("CPU:0", "CPU:1")
	counts := func(parallel string) {
		t.Helper()
		s.Reads(ops.ReplicaCount(s.S.On(parallel)), "int32 2")
	}
	as := func(job, workers string) cluster.Description {
		return cluster.Description{Jobs: map[string][]string{workers: {s.addrs[1]}}, Job: job}
	}
	client, err := cluster.Connect(s.Context(), s.Engine, as("abc", "worker"), s.config)
	s.OK(err)
	counts(first)
	second := s.Parallel(cpu(0), device("worker", 0, 0))
	s.OK(client.Update(s.Context(), as("def", "worker")))
	counts(first)
	counts(second)
	s.On(ops.Copy(s.S, M(s.S), cpu(0)), device("def", 0, 0))

	// A name that a worker takes means the worker's device, and never ours again.
	s.OK(client.Update(s.Context(), as("def", "localhost")))
	s.multiplies(cpu(0))
	counts(first)
	s.OK(client.Close())
	s.Fails(ops.Copy(s.S, M(s.S), cpu(0)), troupe.ErrInvalidArgument, cpu(0))
	counts(first)
}

func TestALostTaskIsListedUntilItIsReplaced(t *testing.T) {
	s := newSite(t)
	lost := func(want ...string) {
		t.Helper()
		if got := s.client.Lost(); !slices.Equal(got, want) {
			t.Errorf("the lost tasks are %q, want %q", got, want)
		}
	}
	lost()
	s.OK(s.workers[2].Close())
	s.Fails(ops.Neg(s.at(2), Num(s.S, 1)), troupe.ErrUnavailable)
	lost("/job:localhost/replica:0/task:2")
	s.serve(2, "127.0.0.1")
	s.update()
	lost()
	s.OK(s.client.Close())
	lost()
}

func TestAMirroredVariableIsDestroyedWithoutItsLostWorker(t *testing.T) {
	s := newSite(t)
	v := variable(s.across(), 4)
	s.OK(s.S.Sync(s.Context()))
	s.OK(s.workers[2].Close())
	s.Fails(ops.Neg(s.at(2), Num(s.S, 1)), troupe.ErrUnavailable)
	s.Reads(v.Destroy(s.S), "bool true")
	s.Fails(v.Read(s.S), troupe.ErrNotFound)
	s.eventually("the survivor is empty", func() bool { return s.workers[1].Memory() == 0 })
	runtime.KeepAlive(v)
}

func TestAnEngineHasOneClientAtATime(t *testing.T) {
	s := newSite(t)
	_, err := cluster.Connect(s.Context(), s.Engine, s.description(), s.config)
	s.Is(err, troupe.ErrAlreadyExists)
	s.multiplies(cpu(1))

	g, x := newGate(), ops.Copy(s.S, M(s.S), cpu(1))
	pending := through(s.at(1), x, g.hold)
	<-g.entered
	s.OK(s.client.Close())
	s.OK(s.client.Close())
	s.Fails(pending, context.Canceled, "client closed")
	s.Fails(ops.Neg(s.S, x), troupe.ErrFailedPrecondition, "client is closed")
	s.Is(s.client.Update(s.Context(), s.description()), troupe.ErrFailedPrecondition)
	s.connect()
	s.multiplies(cpu(1))
}

func TestBadArgumentsAreRefused(t *testing.T) {
	s := newSite(t)
	ctx, e := s.Context(), clustertest.Engine(t)
	connect := func(ctx context.Context, e *troupe.Engine, d cluster.Description, c cluster.ClientConfig) error {
		_, err := cluster.Connect(ctx, e, d, c)
		return err
	}
	serve := func(ctx context.Context, e *troupe.Engine, listen string, limit int64) error {
		_, err := cluster.Serve(ctx, e, cluster.WorkerConfig{Listen: listen, Secret: s.config.Secret, MemoryLimit: limit})
		return err
	}
	var none context.Context
	for _, err := range []error{
		connect(none, e, s.description(), s.config), connect(ctx, nil, s.description(), s.config), connect(ctx, e, s.description(), cluster.ClientConfig{}),
		connect(ctx, e, cluster.Description{Task: -1}, s.config), connect(ctx, e, s.description(), cluster.ClientConfig{Secret: s.config.Secret, HeartbeatLimit: time.Microsecond}),
		serve(none, e, "127.0.0.1", 0), serve(ctx, nil, "127.0.0.1", 0), serve(ctx, e, "", 0), serve(ctx, e, "127.0.0.1", -1),
		new(cluster.Client).Close(), new(cluster.Client).Update(ctx, s.description()), new(cluster.Worker).Close(),
	} {
		s.Is(err, troupe.ErrInvalidArgument)
	}
	s.Is(serve(ctx, e, s.addrs[1], 0), troupe.ErrUnavailable, s.addrs[1])
	s.OK(e.Close())
	s.Is(serve(ctx, e, "127.0.0.1", 0), troupe.ErrFailedPrecondition)
	s.Is(connect(ctx, e, s.description(), s.config), troupe.ErrFailedPrecondition)
}

func TestClosingWithWorkInFlight(t *testing.T) {
	for range testenv.Size(10, 3) {
		s := newSite(t)
		p := s.across()
		x := ops.Fill(p, Num(p, 0.01), 100, 100)
		s.OK(x.Wait(s.Context()))
		g := s.block(cpu(2))
		first := ops.MatMul(p, x, x)
		last := first
		for range 20 {
			last = ops.MatMul(p, ops.AllReduce(p, last, collectives.Mean), x)
		}
		s.awaitQueued(2, 1) // the first product, behind a kernel that only Close can end
		s.OK(s.Engine.Close())
		for _, h := range []ops.Handle{first, last} {
			s.Is(h.Wait(clustertest.Context(s)), context.Canceled, "closed")
		}
		s.eventually("the worker's kernel is cancelled", func() bool { return len(g.cancelled) > 0 })
		s.OK(s.workers[1].Close())
		s.serve(1, s.addrs[1])
		s.another().multiplies(cpu(1))
	}
}

func TestStoppingAWorkerFailsOnlyWhatNeedsIt(t *testing.T) {
	s := newSite(t)
	p := s.S.On(s.Parallel(cpu(1), cpu(2), "CPU:0"))
	s.Reads(ops.AllReduce(p, Num(s.S, 1), collectives.Sum), "float32 3")
	g := newGate()
	op := through(s.at(2), Num(s.S, 1), g.hold)
	<-g.entered
	round := ops.AllReduce(p, Num(s.S, 1), collectives.Sum)
	s.OK(s.workers[2].Close())
	s.Fails(op, troupe.ErrUnavailable, "task:2", "the worker has stopped")
	s.Fails(round, troupe.ErrUnavailable)
	<-g.cancelled
	s.multiplies(cpu(1))
	s.Reads(ops.AllReduce(s.S.On(s.Parallel(cpu(1), "CPU:0")), Num(s.S, 1), collectives.Sum), "float32 2")
}

func TestClientsAreKeptApart(t *testing.T) {
	first := newSite(t)
	second := first.another()
	clustertest.All(t, 2, func(i int) error {
		s := []*site{first, second}[i]
		p := s.across()
		v := variable(p, float32(i))
		for range 50 {
			v.AssignAdd(p, ops.AllReduce(p, Num(p, float32(i+1)), collectives.Sum))
		}
		s.each(v.Read(p), float32(100+101*i), float32(100+101*i))
		return nil
	})
	kept := ops.Copy(second.S, M(second.S), cpu(1))
	g := first.block(cpu(1))
	waiting := ops.MatMul(second.at(1), kept, kept)
	first.OK(first.Engine.Close())
	<-g.cancelled
	second.Reads(waiting, PrintedMM)
}
