package mesh

import (
	"context"
	"io"
	"net"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/troupe-engine/troupe/actors/mailbox"
	"github.com/troupe-engine/troupe/cluster/internal/channel"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/testkit/ranktest"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
	"github.com/troupe-engine/troupe/internal/wiring/messaging"
	"github.com/troupe-engine/troupe/internal/wiring/seal"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.Cleanup(testenv.Exit)) }

type plainConn struct{ net.Conn }

func (c plainConn) Raw() net.Conn        { return c.Conn }
func (plainConn) Encrypted() bool        { return false }
func (plainConn) Redirect(io.ReadWriter) {}

// A job is several meshes on loopback, with a membership that the test plays.
type job struct {
	meshes    []*Mesh
	ranks     []*collectives.Rank
	suspicion chan error
	wrap      func(from, to int, c net.Conn) net.Conn
	system    messaging.System
	listener  net.Listener

	mu        sync.Mutex
	verdicts  map[Ballot]bool
	keeperErr func() error // if set, says why an answer is lost
}

// eachChannel runs a test once over each kind of channel.
func eachChannel(t *testing.T, test func(*testing.T, channel.Kind)) {
	for _, kind := range channel.Kinds() {
		t.Run(kind.Name, func(t *testing.T) { test(t, kind) })
	}
}

func newJob(t testing.TB, kind channel.Kind, ranks []int, opts ranktest.Options) *job {
	return newJobOnHosts(t, kind, ranks, nil, opts)
}

func newJobOnHosts(t testing.TB, kind channel.Kind, ranks []int, hosts []uint64, opts ranktest.Options) *job {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	j := &job{
		system: mailbox.Internal(seal.Key{}).Start(messaging.Config{}), listener: listener, verdicts: map[Ballot]bool{},
		suspicion: make(chan error, 1000), wrap: func(_, _ int, c net.Conn) net.Conn { return c },
	}
	t.Cleanup(func() { j.close() })
	var arrivalCheck time.Duration
	if opts != (ranktest.Options{}) { // the suite sets them; other tests stall processes, and need the usual limit
		arrivalCheck = ranktest.ArrivalCheck
	}
	for self := range ranks {
		m, err := New(Config{
			System: j.system, Timeout: opts.RoundTimeout, ScopeLimit: opts.ScopeLimit, Ranks: ranks, Hosts: hosts, Self: self,
			Dial:     func(_ context.Context, process int) (Conn, error) { return j.dial(self, process) },
			Suspect:  func(_ int, why error) { j.suspicion <- why },
			Channels: []channel.Kind{kind},
			Admit:    func() error { return nil },
			Decide:   j.decide,
			Patience: Patience{Other: time.Hour},

			ArrivalCheck: arrivalCheck,
			Limits:       opts.Limits,
		})
		if err != nil {
			t.Fatal(err)
		}
		j.meshes = append(j.meshes, m)
		for range ranks[self] {
			j.ranks = append(j.ranks, j.group(self).Rank(len(j.ranks)))
		}
	}
	return j
}

func (j *job) group(process int) *collectives.Group {
	return j.meshes[process].Public()
}

func (j *job) socketPair() (near, far net.Conn, err error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if near, err = net.Dial("tcp", j.listener.Addr().String()); err == nil {
		far, err = j.listener.Accept()
	}
	return near, far, err
}

func (j *job) dial(from, to int) (Conn, error) {
	near, far, err := j.socketPair()
	if err != nil {
		return nil, err
	}
	j.meshes[to].Accept(from, plainConn{j.wrap(to, from, far)})
	return plainConn{j.wrap(from, to, near)}, nil
}

func (j *job) decide(_ context.Context, ballot Ballot, commit bool) (bool, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if _, written := j.verdicts[ballot]; !written {
		j.verdicts[ballot] = commit
	}
	if j.keeperErr != nil {
		return j.verdicts[ballot], j.keeperErr()
	}
	return j.verdicts[ballot], nil
}

// leave closes one process, and passes its farewell on as a membership would.
func (j *job) leave(process int) {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	farewell := j.meshes[process].Close(ctx, errs.Interrupted, errs.Closed)
	for _, m := range j.meshes {
		m.Left(process, farewell)
	}
}

func (j *job) close() error {
	var all sync.WaitGroup
	for process := range j.meshes {
		all.Go(func() { j.leave(process) })
	}
	all.Wait()
	j.listener.Close()
	j.system.Close()
	return nil
}

// run returns the first cause, as one Run would.
func (j *job) run(ctx context.Context, f func(context.Context, *collectives.Rank) error) error {
	var all sync.WaitGroup
	failures := make([]error, len(j.meshes))
	for process := range j.meshes {
		all.Go(func() { failures[process] = j.group(process).Run(ctx, f) })
	}
	all.Wait()
	return ranktest.FirstCause(failures)
}

// spread deals size ranks to processes that hold perProcess each, but for the last.
func spread(size, perProcess int) (ranks []int) {
	for ; size > 0; size -= perProcess {
		ranks = append(ranks, min(size, perProcess))
	}
	return ranks
}

// hostsOf puts so many consecutive processes on each host.
func hostsOf(processes, perHost int) (hosts []uint64) {
	for i := range processes {
		hosts = append(hosts, uint64(1+i/perHost))
	}
	return hosts
}
