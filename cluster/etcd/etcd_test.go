//go:build unix

package etcd_test

import (
	"context"
	"errors"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/goleak"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/peer"

	"github.com/troupe-engine/troupe/cluster"
	"github.com/troupe-engine/troupe/cluster/etcd"
	ct "github.com/troupe-engine/troupe/cluster/internal/clustertest"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

const jobName = "test"

// A child finds etcd at its Addr.
func TestMain(m *testing.M) {
	ct.ServeIfChild(func(cfg *cluster.Config) func() {
		client := connect(cfg.Addr)
		cfg.Keeper = etcd.Keeper(client, jobName)
		return func() { client.Close() }
	})
	testenv.Overlap(5)
	goleak.VerifyTestMain(m, goleak.Cleanup(testenv.Exit))
}

func connect(addr string) *clientv3.Client {
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{addr}, Logger: zap.NewNop()})
	if err != nil {
		panic(err)
	}
	return client
}

func TestWhenRankZeroIsKilledTheRestRegroupAndGoOn(t *testing.T) {
	configs := startEtcd(t).configs(4, time.Hour)
	p := ct.StartAll(t, configs)
	job := ct.Do(ct.Sum, p...)[0].JobID
	ct.Tell(ct.Loop, p...)
	killed := time.Now()
	p[0].Kill()
	p = p[1:]
	ct.ExpectLost(0, killed, time.Second, p...)
	ct.Do(ct.Regroup, p...)
	ct.Do(ct.Sum, p...)

	again := ct.Start(t, configs[0])
	ct.Do(ct.Newcomers, p...)
	ct.Do(ct.Regroup, p...)
	if r := ct.Succeed(again)[0]; r.JobID != job || r.Rank != 3 || !slices.Equal(r.Previous, []int{0, 1, 2, -1}) {
		t.Errorf("the restarted process reports %+v", r)
	}
	ct.Do(ct.Sum, append(p, again)...)
}

func TestAFrozenRankZeroIsLostAndStaysOut(t *testing.T) {
	const limit = 4 * time.Second
	p := ct.StartAll(t, startEtcd(t).configs(3, limit))
	ct.Do(ct.Sum, p...)
	thaw := p[0].Freeze()
	ct.Tell(ct.Loop, p[1:]...)
	ct.ExpectLost(0, time.Now(), 2*limit, p[1:]...)
	ct.Do(ct.Regroup, p[1:]...)
	thaw()
	ct.Tell(ct.Regroup, p[0])
	if r := p[0].Next(); !r.Expelled {
		t.Errorf("its Regroup ended with %q", r.Err)
	}
	ct.Do(ct.Sum, p[1:]...)
}

func TestAJobStartsAgainAfterAllWereKilled(t *testing.T) {
	configs := startEtcd(t).configs(2, time.Hour)
	p := ct.StartAll(t, configs)
	job := ct.Do(ct.Sum, p...)[0].JobID
	p[0].Freeze() // so that neither reports the other
	p[1].Kill()
	p[0].Kill()
	if r := ct.Do(ct.Sum, ct.StartAll(t, configs)...)[0]; r.JobID == job || r.Generation != 1 {
		t.Errorf("the second job reports %+v", r)
	}
}

func TestTheLogStaysShortAndEndsWithTheJob(t *testing.T) {
	s, ctx := startEtcd(t), ct.Context(t)
	configs := s.configs(3, 0)
	configs[0].Size, configs[1].Size = 2, 2
	nodes := ct.Join(t, configs[:2])
	const agreements = 400
	ct.All(t, 2, func(i int) error {
		for step := range agreements {
			x := []int{step}
			if err := collectives.AllReduce(ctx, nodes[i].Rank(), x, x, collectives.Sum, collectives.Atomic()); err != nil {
				return err
			}
		}
		return nil
	})
	if keys := s.keys(); keys >= agreements {
		t.Errorf("%d keys after %d agreements", keys, agreements)
	}
	if _, err := s.Get(ctx, "/elsewhere", clientv3.WithRev(1)); err != nil {
		t.Errorf("etcd has room, but its history gives %v", err)
	}

	// A newcomer starts from the snapshot.
	engine := ct.Engine(t)
	nodes = append(nodes, nil)
	ct.All(t, 3, func(i int) (err error) {
		if i == 2 {
			nodes[i], err = cluster.Join(ctx, engine, configs[i])
			return err
		}
		if _, err = ct.AwaitNewcomers(ctx, nodes[i]); err == nil {
			_, err = nodes[i].Regroup(ctx)
		}
		return err
	})
	ct.All(t, 3, func(i int) error { return ct.CheckSum(ctx, nodes[i].Rank()) })
	for _, n := range nodes {
		n.Close()
	}
	if keys := s.keys(); keys != 0 {
		t.Errorf("%d keys are left", keys)
	}
}

// A breakable watcher ends its first watch on demand, and holds back the later ones.
type breakable struct {
	clientv3.Watcher
	first  chan context.CancelFunc
	broken chan struct{}
	resume chan struct{}
	calls  atomic.Int32
}

func (b *breakable) Watch(ctx context.Context, key string, opts ...clientv3.OpOption) clientv3.WatchChan {
	switch b.calls.Add(1) {
	case 1:
		watching, cancel := context.WithCancel(ctx)
		b.first <- cancel
		return b.Watcher.Watch(watching, key, opts...)
	case 2:
		close(b.broken)
	}
	select {
	case <-b.resume:
	case <-ctx.Done():
	}
	return b.Watcher.Watch(ctx, key, opts...)
}

func TestAQuietJobOutlivesABrokenWatchAndEtcdsCompaction(t *testing.T) {
	s, ctx := startEtcd(t), ct.Context(t)
	configs, client := s.configs(2, time.Hour), connect(s.addr)
	t.Cleanup(func() { client.Close() })
	watcher := &breakable{Watcher: client.Watcher, first: make(chan context.CancelFunc, 1), broken: make(chan struct{}), resume: make(chan struct{})}
	client.Watcher, configs[0].Keeper = watcher, etcd.Keeper(client, jobName)
	nodes := ct.Join(t, configs)

	(<-watcher.first)()
	<-watcher.broken
	nodes[1].Close() // unseen by the other
	put, err := s.Put(ctx, "/elsewhere", "")
	if err == nil {
		_, err = s.Compact(ctx, put.Header.Revision)
	}
	if err != nil {
		t.Fatal(err)
	}
	close(watcher.resume)
	if r, err := nodes[0].Regroup(ctx); err != nil || r.Size() != 1 {
		t.Errorf("Regroup gave %d ranks and the error %v", r.Size(), err)
	}
}

// A line is a connection to etcd that stays open, but brings nothing once it is the dead one.
type line struct {
	net.Conn
	dead *atomic.Value
}

func (l line) Read(p []byte) (int, error) {
	for {
		if n, err := l.Conn.Read(p); err != nil || l.dead.Load() != l.LocalAddr().String() {
			return n, err
		}
	}
}

// The other servers go on renewing the lease, so nothing else would show that the watch is dead.
func TestAWatchLeavesAServerThatHasFallenSilent(t *testing.T) {
	s, ctx := startEtcd(t), ct.Context(t)
	var watching, dead atomic.Value // the local addresses of lines
	client, err := clientv3.New(clientv3.Config{
		Endpoints: []string{s.addr, "http://first.invalid:1", "http://second.invalid:1"}, Logger: zap.NewNop(),
		DialOptions: []grpc.DialOption{
			grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
				conn, err := new(net.Dialer).DialContext(ctx, "tcp", s.addr) // one etcd plays all three
				return line{conn, &dead}, err
			}),
			grpc.WithChainStreamInterceptor(func(ctx context.Context, desc *grpc.StreamDesc, cc *grpc.ClientConn, method string,
				open grpc.Streamer, opts ...grpc.CallOption) (grpc.ClientStream, error) {
				stream, err := open(ctx, desc, cc, method, opts...)
				if err == nil && strings.HasSuffix(method, "/Watch") {
					to, _ := peer.FromContext(stream.Context())
					watching.Store(to.LocalAddr.String())
				}
				return stream, err
			}),
		},
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { client.Close() })
	configs := s.configs(2, 6*time.Second)
	configs[0].Keeper = etcd.Keeper(client, jobName)
	nodes := ct.Join(t, configs)

	dead.Store(watching.Load())
	nodes[1].Close()
	if r, err := nodes[0].Regroup(ctx); err != nil || r.Size() != 1 {
		t.Errorf("Regroup gave %d ranks and the error %v", r.Size(), err)
	}
}

func TestWhoDoesNotFitIsRefusedAndToldWhy(t *testing.T) {
	s, ctx, engine := startEtcd(t), ct.Context(t), ct.Engine(t)
	configs := s.configs(2, 0)
	nodes := ct.Join(t, configs)
	if _, err := s.Put(ctx, "/troupe/"+jobName+"/log/unsigned", `{"Request":{"Kind":"gone"}}`); err != nil {
		t.Fatal(err)
	}
	overSocket := connect("unix://" + t.TempDir() + "/etcd.sock")
	defer overSocket.Close()
	for want, edit := range map[string]func(*cluster.Config){
		"wrong secret":              func(c *cluster.Config) { c.Secret = "not the secret of this job" },
		"two claim to be process 1": func(*cluster.Config) {},
		"cannot be reached":         func(c *cluster.Config) { c.Advertise = ct.FreeAddr(t) },
		"at least 3s":               func(c *cluster.Config) { c.HeartbeatLimit = time.Second },
		"client is nil":             func(c *cluster.Config) { c.Keeper = etcd.Keeper(nil, jobName) },
		"over TCP":                  func(c *cluster.Config) { c.Keeper = etcd.Keeper(overSocket, jobName) },
		"hold a slash":              func(c *cluster.Config) { c.Keeper = etcd.Keeper(s.Client, "a/b") },
	} {
		cfg := configs[1]
		edit(&cfg)
		if _, err := cluster.Join(ctx, engine, cfg); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	ct.All(t, 2, func(i int) error { return ct.CheckSum(ctx, nodes[i].Rank()) })
}

func TestWithoutEtcdRoundsStopAndNothingHangs(t *testing.T) {
	s, ctx := startEtcd(t), ct.Context(t)
	configs := s.configs(2, 3*time.Second)
	nodes := ct.Join(t, configs)
	s.members[0].kill()
	if err := collectives.Barrier(ctx, nodes[0].Rank()); !errors.Is(err, cluster.ErrExpelled) || !strings.Contains(err.Error(), "no answer from etcd") {
		t.Errorf("a barrier ended with %v", err)
	}
	ct.All(t, 2, func(i int) error { return nodes[i].Close() })

	engine := ct.Engine(t) // first, so that the deadline is Join's alone
	ctx, cancel := context.WithTimeout(ctx, 500*time.Millisecond)
	defer cancel()
	if _, err := cluster.Join(ctx, engine, configs[0]); !errors.Is(err, context.DeadlineExceeded) || !strings.Contains(err.Error(), s.addr) {
		t.Errorf("Join ended with %v", err)
	}
}
