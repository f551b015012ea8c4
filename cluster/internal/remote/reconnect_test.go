package remote_test

import (
	"context"
	"crypto/rand"
	"net"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/cluster"
	"github.com/troupe-engine/troupe/cluster/internal/clustertest"
	"github.com/troupe-engine/troupe/collectives"
	. "github.com/troupe-engine/troupe/internal/testkit/enginetest"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
	"github.com/troupe-engine/troupe/internal/wiring/seal"
	"github.com/troupe-engine/troupe/ops"
)

// stop closes a worker, and returns when the client knows.
func (s *site) stop(task int) {
	s.Helper()
	s.OK(s.workers[task].Close())
	s.Fails(ops.Neg(s.at(task), Num(s.S, 1)), troupe.ErrUnavailable)
}

// restartableSite has workers at addresses that nobody else takes while they are down.
func restartableSite(t *testing.T) *site {
	s := emptySite(New(t))
	s.serve(1, clustertest.FreeAddr(t))
	s.serve(2, clustertest.FreeAddr(t))
	s.connect()
	return s
}

func TestReconnectBringsBackOneWorkerOfTwo(t *testing.T) {
	s := restartableSite(t)
	old := variable(s.at(1), 2)
	s.OK(s.S.Sync(s.Context()))
	s.stop(1)
	s.stop(2)
	s.serve(1, s.addrs[1])
	s.Is(s.client.Update(s.Context(), s.description()), troupe.ErrUnavailable, "task:2", "Reconnect")
	s.Fails(ops.Neg(s.at(1), Num(s.S, 1)), troupe.ErrUnavailable)

	err := s.client.Reconnect(s.Context())
	s.Is(err, troupe.ErrUnavailable, "task:2", s.addrs[2])
	if lost := s.client.Lost(); strings.Contains(err.Error(), "task:1") || !slices.Equal(lost, []string{"/job:localhost/replica:0/task:2"}) {
		t.Errorf("%q are lost after %v", lost, err)
	}
	s.multiplies(cpu(1))
	s.Fails(old.Read(s.S), troupe.ErrFailedPrecondition, "task:1 has been replaced")
	s.Fails(ops.Neg(s.at(2), Num(s.S, 1)), troupe.ErrUnavailable)

	kept := variable(s.at(1), 3)
	s.serve(2, s.addrs[2])
	s.OK(s.client.Reconnect(s.Context()))
	s.OK(s.client.Reconnect(s.Context()))
	s.Reads(ops.AllReduce(s.across(), kept.Read(s.S), collectives.Sum), "float32 6")

	var none context.Context
	s.Is(s.client.Reconnect(none), troupe.ErrInvalidArgument)
	s.Is(new(cluster.Client).Reconnect(s.Context()), troupe.ErrInvalidArgument)
	s.OK(s.client.Close())
	s.Is(s.client.Reconnect(s.Context()), troupe.ErrFailedPrecondition)
}

func TestASilentWorkerDoesNotHoldUpOneThatIsBack(t *testing.T) {
	s := restartableSite(t)
	s.stop(1)
	s.stop(2)
	silent, err := net.Listen("tcp", s.addrs[1]) // as the port of a frozen process
	s.OK(err)
	defer silent.Close()
	s.serve(2, s.addrs[2])

	ctx, cancel := context.WithCancel(s.Context())
	defer cancel()
	ended := make(chan error, 1)
	go func() { ended <- s.client.Reconnect(ctx) }()
	s.eventually("one task is back", func() bool { return len(s.client.Lost()) == 1 })
	s.multiplies(cpu(2))
	cancel()
	s.Is(<-ended, context.Canceled, "task:1")
	s.multiplies(cpu(2))
}

func TestTheActorsOfReplacedTasksEndWithTheirLastHandle(t *testing.T) {
	s := restartableSite(t)
	inside, err := troupe.Internal(seal.Key{}).Of(s.Engine)
	s.OK(err)
	actors := func() (n int) {
		for _, a := range inside.Rounds().System.Actors() {
			if a.Name() == cpu(1) {
				n++
			}
		}
		return n
	}
	old := variable(s.at(1), 2)
	for range 5 {
		s.multiplies(cpu(1))
		s.stop(1)
		s.serve(1, s.addrs[1])
		s.OK(s.client.Reconnect(s.Context()))
	}
	s.S.Sync(s.Context()) // which reports the failures, and forgets them
	s.eventually("only the device in use and that of the variable are left", func() bool { return actors() == 2 })
	s.Fails(old.Read(s.S), troupe.ErrFailedPrecondition, "replaced")
	runtime.KeepAlive(old)
}

func TestAClientAndItsWorkersGoOnThroughARotation(t *testing.T) {
	testenv.Slow(t)
	s := emptySite(New(t))
	old, next := s.config.Secret, rand.Text()
	files := []string{clustertest.SecretFile(t, old), clustertest.SecretFile(t, old), clustertest.SecretFile(t, old)}
	for task := 1; task <= 2; task++ {
		w, err := cluster.Serve(s.Context(), clustertest.Engine(t), cluster.WorkerConfig{Listen: "127.0.0.1", SecretFile: files[task]})
		s.OK(err)
		s.addrs[task] = w.Addr()
	}
	s.config = cluster.ClientConfig{SecretFile: files[0]}
	s.connect()
	kept := variable(s.at(1), 3)
	for _, secrets := range [][]string{{old, next}, {next, old}, {next}} {
		for _, file := range files {
			clustertest.WriteSecrets(t, file, secrets...)
			p := s.S.On(s.Parallel("CPU:0", cpu(1), cpu(2))) // which makes new connections
			s.Reads(ops.AllReduce(p, kept.Read(s.S), collectives.Sum), "float32 9")
		}
	}
	_, err := cluster.Connect(s.Context(), clustertest.Engine(t), s.description(), cluster.ClientConfig{Secret: old})
	s.Is(err, troupe.ErrInvalidArgument, "wrong secret")
}
