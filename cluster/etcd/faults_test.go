//go:build unix

package etcd_test

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/connectivity"

	"github.com/troupe-engine/troupe/cluster"
	"github.com/troupe-engine/troupe/cluster/etcd"
	ct "github.com/troupe-engine/troupe/cluster/internal/clustertest"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/errs"
)

// The events of a tally, beside the names of the methods that succeeded.
const (
	renewal      = "renewal"
	expiredToken = "expired token"
	failedDial   = "failed dial"
)

// A tally counts what one client does.
type tally struct {
	mu      sync.Mutex
	counts  map[string]int
	changed chan struct{}
}

func (c *tally) add(event string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.counts[event]++
	select {
	case c.changed <- struct{}{}:
	default:
	}
}

func (c *tally) count(event string) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.counts[event]
}

func (c *tally) awaitMore(t *testing.T, event string, n int) {
	t.Helper()
	for ctx, want := ct.Context(t), c.count(event)+n; c.count(event) < want; {
		select {
		case <-c.changed:
		case <-ctx.Done():
			t.Fatalf("%s came %d times, not %d", event, c.count(event), want)
		}
	}
}

type tallied struct {
	grpc.ClientStream
	*tally
}

func (s tallied) RecvMsg(m any) error {
	err := s.ClientStream.RecvMsg(m)
	if answer, ok := m.(*etcdserverpb.LeaseKeepAliveResponse); ok && answer.TTL > 0 {
		s.add(renewal)
	}
	return err
}

func (c *tally) options() []grpc.DialOption {
	return []grpc.DialOption{
		grpc.WithContextDialer(func(ctx context.Context, addr string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
			if err != nil {
				c.add(failedDial)
			}
			return conn, err
		}),
		grpc.WithChainUnaryInterceptor(func(ctx context.Context, method string, q, a any, cc *grpc.ClientConn, call grpc.UnaryInvoker, opts ...grpc.CallOption) error {
			err := call(ctx, method, q, a, cc, opts...)
			if err == nil {
				c.add(path.Base(method))
			} else if errors.Is(rpctypes.Error(err), rpctypes.ErrInvalidAuthToken) {
				c.add(expiredToken)
			}
			return err
		}),
		grpc.WithChainStreamInterceptor(func(ctx context.Context, desc *grpc.StreamDesc, cc *grpc.ClientConn, method string,
			open grpc.Streamer, opts ...grpc.CallOption) (grpc.ClientStream, error) {
			stream, err := open(ctx, desc, cc, method, opts...)
			if err != nil {
				return nil, err
			}
			c.add(path.Base(method))
			return tallied{stream, c}, nil
		}),
	}
}

// A job has a client for each of its processes.
type job struct {
	t       *testing.T
	nodes   []*cluster.Node
	tallies []*tally
}

func (s *server) join(size int, limit time.Duration, opts ...grpc.DialOption) *job {
	j, configs := &job{t: s.t}, s.configs(size, limit)
	for i := range configs {
		c, access := &tally{counts: map[string]int{}, changed: make(chan struct{}, 1)}, s.access
		access.DialOptions = append(c.options(), opts...)
		configs[i].Keeper, j.tallies = etcd.Keeper(s.dial(access), jobName), append(j.tallies, c)
	}
	j.nodes = ct.Join(s.t, configs)
	return j
}

// agree makes a round whose outcome goes through the log.
func (j *job) agree(within time.Duration) error {
	ctx, cancel := context.WithTimeout(j.t.Context(), within)
	defer cancel()
	return errors.Join(ct.Each(len(j.nodes), func(i int) error { return collectives.Barrier(ctx, j.nodes[i].Rank(), collectives.Atomic()) })...)
}

// Each member takes its turn, so each stream's server is frozen once, and so is the leader.
func TestAFrozenMemberHoldsNothingUpForHalfALease(t *testing.T) {
	const limit, halfALease = 21 * time.Second, 9 * time.Second
	s := start(t, setup{members: 3, secured: true})
	j := s.join(2, limit)
	for _, m := range s.members {
		thaw := m.freeze()
		renewed := []int{j.tallies[0].count(renewal), j.tallies[1].count(renewal)}
		for rounds := 0; rounds < 6 || j.tallies[0].count(renewal) == renewed[0] || j.tallies[1].count(renewal) == renewed[1]; rounds++ {
			must(t, j.agree(halfALease))
		}
		thaw()
	}
}

func TestHeartbeatsShareOneLogin(t *testing.T) {
	const beats = 5
	c := start(t, setup{members: 1, secured: true}).join(1, 6*time.Second).tallies[0]
	logins, streams := c.count("Authenticate"), c.count("LeaseKeepAlive")
	c.awaitMore(t, renewal, beats)
	logins, streams = c.count("Authenticate")-logins, c.count("LeaseKeepAlive")-streams
	// A busy machine may leave a beat unanswered.
	if t.Logf("%d heartbeats took %d logins and %d streams", beats, logins, streams); max(logins, streams) > beats/2 {
		t.Fail()
	}
}

// Left to itself, gRPC would not dial again within the lease.
func TestAJobOutlivesARestartOfEtcd(t *testing.T) {
	s := start(t, setup{members: 1, secured: true})
	j := s.join(2, 15*time.Second, grpc.WithConnectParams(grpc.ConnectParams{
		Backoff: backoff.Config{BaseDelay: time.Hour, MaxDelay: time.Hour}, MinConnectTimeout: time.Minute,
	}))
	s.members[0].kill()
	j.tallies[0].awaitMore(t, failedDial, 3)
	s.members[0].start()
	must(t, j.agree(ct.Patience))
	j.tallies[1].awaitMore(t, renewal, 1)
}

func TestAJobOutlivesItsTokens(t *testing.T) {
	key := writeFile(t, []byte(rand.Text()))
	s := start(t, setup{members: 1, secured: true, flags: []string{"--auth-token=jwt,sign-method=HS256,ttl=2s,priv-key=" + key}})
	j := s.join(1, 10*time.Second)
	c := j.tallies[0]
	for ctx := ct.Context(t); c.count(expiredToken) == 0; must(t, ctx.Err()) {
		must(t, j.agree(ct.Patience))
	}
	c.awaitMore(t, renewal, 2)
	must(t, j.agree(ct.Patience))
}

func TestWhatEtcdWillNeverAcceptIsNamed(t *testing.T) {
	s, engine := start(t, setup{members: 1, secured: true}), ct.Engine(t)
	cfg := s.configs(1, 0)[0]
	anonymous, doubting := s.access, s.access
	anonymous.Username, anonymous.Password = "", ""
	for want, keeper := range map[string]cluster.Keeper{
		"permission denied":  etcd.Keeper(s.dial(s.access), "another"),
		"user name is empty": etcd.Keeper(s.dial(anonymous), jobName),
	} {
		cfg.Keeper = keeper
		_, err := cluster.Join(ct.Context(t), engine, cfg)
		if !errors.Is(err, errs.FailedPrecondition) || errors.Is(err, errs.Unavailable) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}

	doubting.Username, doubting.TLS = "", &tls.Config{RootCAs: x509.NewCertPool()}
	client := s.dial(doubting)
	cfg.Keeper = etcd.Keeper(client, jobName)
	ctx, cancel := context.WithCancel(ct.Context(t))
	defer cancel()
	go func() {
		defer cancel()
		for conn := client.ActiveConnection(); ; {
			if state := conn.GetState(); state == connectivity.TransientFailure || !conn.WaitForStateChange(ctx, state) {
				return
			}
		}
	}()
	if _, err := cluster.Join(ctx, engine, cfg); err == nil || !strings.Contains(err.Error(), "certificate signed by unknown authority") {
		t.Errorf("with a certificate that is not trusted, got %v", err)
	}
}

// The lease is renewed all the while, so nothing else would end the round.
func TestARoundEndsIfEtcdTakesNoWrites(t *testing.T) {
	var deaf atomic.Bool
	j := startEtcd(t).join(1, 4*time.Second, grpc.WithChainUnaryInterceptor(
		func(ctx context.Context, method string, q, a any, cc *grpc.ClientConn, call grpc.UnaryInvoker, opts ...grpc.CallOption) error {
			if deaf.Load() && path.Base(method) == "Txn" {
				return rpctypes.ErrGRPCTimeout
			}
			return call(ctx, method, q, a, cc, opts...)
		}))
	deaf.Store(true)
	if err := j.agree(ct.Patience); err == nil || !strings.Contains(err.Error(), "has not served a request for 6s: etcdserver: request timed out") {
		t.Errorf("the round ended with %v", err)
	}
}

// A frozen server may write an entry when it thaws, long after another did.
func TestAnEntryThatComesAgainChangesNothing(t *testing.T) {
	s, ctx := startEtcd(t), ct.Context(t)
	j := s.join(2, time.Hour)
	must(t, j.agree(ct.Patience))
	ct.All(t, 2, func(i int) error {
		_, err := j.nodes[i].Regroup(ctx)
		return err
	})
	log, err := s.Get(ctx, jobPrefix+"log/", clientv3.WithPrefix())
	must(t, err)
	for _, kv := range log.Kvs {
		_, err := s.Put(ctx, string(kv.Key), string(kv.Value))
		must(t, err)
	}
	must(t, j.agree(ct.Patience))
	ct.All(t, 2, func(i int) error { return ct.CheckSum(ctx, j.nodes[i].Rank()) })
}

// smallQuota is the least that the manual allows.
var smallQuota = []string{"--quota-backend-bytes=8388608", "--unsafe-no-fsync"}

// fill stores another user's keys, so that the job reaches a share of the quota sooner.
func (s *server) fill(t *testing.T, bytes int) {
	value := strings.Repeat("x", 32<<10)
	for i := range bytes / len(value) {
		_, err := s.Put(ct.Context(t), fmt.Sprint("/elsewhere/", i), value)
		must(t, err)
	}
}

func TestAJobCompactsEtcdBeforeItIsFull(t *testing.T) {
	s := start(t, setup{members: 1, flags: smallQuota})
	s.fill(t, 3<<20)
	j := s.join(2, time.Hour)
	agreeUntil := func(compactions int) {
		for j.tallies[0].count("Compact") < compactions {
			must(t, j.agree(ct.Patience))
		}
	}
	agreeUntil(1)
	old, err := s.Get(ct.Context(t), "/elsewhere/0")
	must(t, err)
	agreeUntil(4)
	if _, err := s.Get(ct.Context(t), "/elsewhere/0", clientv3.WithRev(old.Header.Revision)); !errors.Is(err, rpctypes.ErrCompacted) {
		t.Errorf("reading the history from three compactions ago gave %v", err)
	}
}

func TestAJobThatMayNotCompactEndsBeforeEtcdIsFull(t *testing.T) {
	s := start(t, setup{members: 1, secured: true, flags: smallQuota})
	s.fill(t, 5<<20)
	j := s.join(2, time.Hour)
	var err error
	for err == nil {
		err = j.agree(ct.Patience)
	}
	if !strings.Contains(err.Error(), "--auto-compaction-retention") {
		t.Errorf("the job ended with %v", err)
	}
	_, err = s.Put(ct.Context(t), "/elsewhere", "")
	must(t, err)
}
