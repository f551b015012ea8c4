package cluster_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/cluster"
	"github.com/troupe-engine/troupe/cluster/internal/clustertest"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

func TestProcessesJoinAndSum(t *testing.T) {
	for name, edit := range map[string]func(*cluster.Config){
		"the default":   nil,
		"encrypted":     func(c *cluster.Config) { c.Transport = cluster.TransportTCP },
		"plaintext":     func(c *cluster.Config) { c.Transport, c.Plaintext = cluster.TransportTCP, true },
		"several ranks": func(c *cluster.Config) { c.Local = c.Rank + 1 },
	} {
		t.Run(name, func(t *testing.T) {
			configs := clustertest.Configs(t, 3, edit)
			nodes := clustertest.Join(t, configs)
			first := 0
			for i, n := range nodes {
				if m := n.Membership(); n.Rank().ID() != first || m.Generation != 1 || m.Survivors != 0 || m.JobID != nodes[0].Membership().JobID {
					t.Errorf("process %d has rank %d and %+v", i, n.Rank().ID(), m)
				}
				first += max(configs[i].Local, 1)
			}
			if size := nodes[0].Rank().Size(); size != first {
				t.Errorf("the size is %d, want %d", size, first)
			}
			sum(t, nodes...)
		})
	}
}

func TestHostNamesAndIPv6Work(t *testing.T) {
	for _, host := range []string{"localhost", "::1"} {
		t.Run(host, func(t *testing.T) {
			l, err := net.Listen("tcp", net.JoinHostPort(host, "0"))
			if err != nil {
				t.Skipf("this machine has no %s: %v", host, err)
			}
			_, port, _ := net.SplitHostPort(l.Addr().String())
			configs := clustertest.Configs(t, 3, func(c *cluster.Config) { c.Addr, c.Transport = net.JoinHostPort(host, port), cluster.TransportTCP })
			configs[2].Listen, configs[2].Advertise = host, host
			l.Close()
			sum(t, clustertest.Join(t, configs)...)
		})
	}
}

func TestRankZeroMayStartLast(t *testing.T) {
	configs := clustertest.Configs(t, 2, nil)
	l, err := net.Listen("tcp", configs[0].Addr)
	if err != nil {
		t.Fatal(err)
	}
	early := startJoin(t, configs[1])
	conn, err := l.Accept() // so rank 1 has tried, in vain
	if err != nil {
		t.Fatal(err)
	}
	conn.Close()
	l.Close()
	sum(t, joined(t, startJoin(t, configs[0])), joined(t, early))
}

func TestPeersUseTheAdvertisedAddress(t *testing.T) {
	configs := clustertest.Configs(t, 2, nil)
	proxy, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	configs[1].Listen, configs[1].Advertise = clustertest.FreeAddr(t), proxy.Addr().String()
	var forwarding sync.WaitGroup
	forwarded := 0
	forwarding.Go(func() {
		for in, err := proxy.Accept(); err == nil; in, err = proxy.Accept() {
			out, err := net.Dial("tcp", configs[1].Listen)
			if err != nil {
				in.Close()
				continue
			}
			forwarded++
			forwarding.Go(func() { io.Copy(in, out); in.Close() })
			forwarding.Go(func() { io.Copy(out, in); out.Close() })
		}
	})
	defer proxy.Close()
	nodes := clustertest.Join(t, configs)
	sum(t, nodes...)
	nodes[1].Close()
	proxy.Close()
	if forwarding.Wait(); forwarded == 0 {
		t.Error("nobody used the advertised address")
	}
}

func TestAWrongSecretIsRefusedAndDisturbsNobody(t *testing.T) {
	configs := clustertest.Configs(t, 2, nil)
	host := startJoin(t, configs[0])
	stranger := configs[1]
	stranger.Secret = "not the secret of this job"
	_, err := startJoin(t, stranger)()
	wantError(t, err, troupe.ErrInvalidArgument, "wrong secret", stranger.Addr)
	sum(t, joined(t, startJoin(t, configs[1])), joined(t, host))
}

func TestABadStartFailsEveryoneWhoWaits(t *testing.T) {
	nowhere := clustertest.FreeAddr(t)
	for name, c := range map[string]struct {
		edit  func(*cluster.Config)
		twice bool
		kind  error
		words []string
	}{
		"nothing listens": {edit: func(c *cluster.Config) { c.Advertise = nowhere }, kind: troupe.ErrUnavailable, words: []string{fmt.Sprintf("process 1 at %q cannot be reached", nowhere)}},
		"another listens": {edit: func(c *cluster.Config) { c.Advertise = c.Addr }, kind: troupe.ErrUnavailable, words: []string{"process 1 at", "another process"}},
		"one rank twice":  {edit: func(*cluster.Config) {}, twice: true, kind: troupe.ErrAlreadyExists, words: []string{"two claim to be process 1", "127."}},
		"sizes":           {edit: func(c *cluster.Config) { c.Size = 4 }, kind: troupe.ErrInvalidArgument, words: []string{"process 1 at", "the size is 4", "says 3"}},
		"encryption":      {edit: func(c *cluster.Config) { c.Plaintext = true }, kind: troupe.ErrInvalidArgument, words: []string{"process 1 at", "Plaintext"}},
		"heartbeats":      {edit: func(c *cluster.Config) { c.HeartbeatLimit = time.Hour }, kind: troupe.ErrInvalidArgument, words: []string{"process 1 at", "heartbeat limit"}},
	} {
		t.Run(name, func(t *testing.T) {
			configs := clustertest.Configs(t, 3, nil)
			c.edit(&configs[1])
			joins := []func() (*cluster.Node, error){startJoin(t, configs[0]), startJoin(t, configs[1])}
			if c.twice {
				joins = append(joins, startJoin(t, configs[1]))
			}
			for _, wait := range joins {
				_, err := wait()
				wantError(t, err, c.kind, c.words...)
			}
		})
	}
}

func TestATakenPortIsNamed(t *testing.T) {
	configs := clustertest.Configs(t, 2, nil)
	l, err := net.Listen("tcp", configs[0].Addr)
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	configs[1].Listen = configs[0].Addr
	for rank, cfg := range configs {
		_, err = startJoin(t, cfg)()
		wantError(t, err, troupe.ErrUnavailable, fmt.Sprint("process ", rank), "cannot listen", cfg.Addr)
	}
}

func TestASecondClaimLeavesARunningJobAlone(t *testing.T) {
	configs := clustertest.Configs(t, 2, nil)
	nodes := clustertest.Join(t, configs)
	_, err := startJoin(t, configs[1])()
	wantError(t, err, troupe.ErrAlreadyExists, "two claim to be process 1")
	sum(t, nodes...)
}

func TestADeadlineSaysWhatJoinWaitedFor(t *testing.T) {
	configs := clustertest.Configs(t, 3, nil)
	for rank, words := range []string{"waiting for processes [1 2] to join", "to serve the rendezvous"} {
		engine := clustertest.Engine(t)
		ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
		defer cancel()
		_, err := cluster.Join(ctx, engine, configs[rank])
		wantError(t, err, context.DeadlineExceeded, words)
	}
}

func TestBadSettingsAreRefused(t *testing.T) {
	engine := clustertest.Engine(t)
	for words, edit := range map[string]func(*cluster.Config){
		"the size must":       func(c *cluster.Config) { c.Size = 0 },
		"not 5000":            func(c *cluster.Config) { c.Size = 5000 },
		"the rank must":       func(c *cluster.Config) { c.Rank = 1 },
		"not -1":              func(c *cluster.Config) { c.Rank = -1 },
		"Local":               func(c *cluster.Config) { c.Local = -2 },
		"MinSize":             func(c *cluster.Config) { c.MinSize = -2 },
		"heartbeat limit":     func(c *cluster.Config) { c.HeartbeatLimit = 10 },
		"no secret":           func(c *cluster.Config) { c.Secret = "" },
		"too short":           func(c *cluster.Config) { c.Secret = "fifteen bytes.." },
		"no rendezvous":       func(c *cluster.Config) { c.Addr = "" },
		`"127.0.0.1" must`:    func(c *cluster.Config) { c.Addr = "127.0.0.1" },
		`"127.0.0.1:0" must`:  func(c *cluster.Config) { c.Addr = "127.0.0.1:0" },
		"up to 65535":         func(c *cluster.Config) { c.Addr = "127.0.0.1:70000" },
		"not a host":          func(c *cluster.Config) { c.Addr = "tcp://" + c.Addr },
		`Listen " localhost"`: func(c *cluster.Config) { c.Listen = " localhost" },
		"must name one host":  func(c *cluster.Config) { c.Advertise = "::" },
	} {
		_, err := cluster.Join(clustertest.Context(t), engine, clustertest.Configs(t, 1, edit)[0])
		wantError(t, err, troupe.ErrInvalidArgument, words)
	}
	good := clustertest.Configs(t, 1, nil)[0]
	_, err := cluster.Join(t.Context(), nil, good)
	wantError(t, err, troupe.ErrInvalidArgument, "engine is nil")
	var none context.Context
	_, err = cluster.Join(none, engine, good)
	wantError(t, err, troupe.ErrInvalidArgument, "context is nil")
	engine.Close()
	_, err = cluster.Join(t.Context(), engine, good)
	wantError(t, err, troupe.ErrFailedPrecondition, "engine is closed")
}

func TestANodeThatDidNotJoinRefusesEveryCall(t *testing.T) {
	for _, n := range []*cluster.Node{nil, {}} {
		_, regrouped := n.Regroup(t.Context())
		for _, err := range []error{regrouped, n.CheckNewcomers(t.Context()), n.Run(t.Context(), clustertest.CheckSum), clustertest.CheckSum(t.Context(), n.Rank()), n.Close()} {
			wantError(t, err, troupe.ErrInvalidArgument, "nil")
		}
	}
}

func TestTheSecretIsNeverShown(t *testing.T) {
	var shown bytes.Buffer
	logger := slog.New(slog.NewJSONHandler(&shown, &slog.HandlerOptions{Level: slog.LevelDebug}))
	configs := clustertest.Configs(t, 2, nil)
	nodes := clustertest.Join(t, configs, troupe.WithLogger(logger))
	for _, n := range nodes {
		n.Close()
	}
	cfg := configs[0]
	logger.Info("settings", "value", cfg, "pointer", &cfg)
	for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q", "%d"} {
		fmt.Fprintf(&shown, strings.Repeat(verb, 4), cfg, &cfg, configs, nodes[0])
	}
	cfg.TLS = new(tls.Config)
	for _, settings := range []any{cfg, cluster.ClientConfig{Secret: cfg.Secret, TLS: cfg.TLS}, cluster.WorkerConfig{Secret: cfg.Secret, TLS: cfg.TLS}} {
		if err := json.NewEncoder(&shown).Encode(settings); err != nil {
			t.Error(err)
		}
	}
	if text := shown.String(); strings.Contains(text, cfg.Secret) || !strings.Contains(text, cfg.Addr) {
		t.Errorf("the secret is in, or the address is missing from:\n%s", text)
	}
}

// A proxy may accept a connection before process 0 is there.
func TestJoinSoonGivesUpASilentConnectionWhateverTheHeartbeatLimit(t *testing.T) {
	testenv.NotQuick(t)
	t.Parallel()
	configs := clustertest.Configs(t, 2, func(c *cluster.Config) { c.HeartbeatLimit = time.Hour })
	l, err := net.Listen("tcp", configs[0].Addr)
	if err != nil {
		t.Fatal(err)
	}
	second := startJoin(t, configs[1])
	l.(*net.TCPListener).SetDeadline(time.Now().Add(clustertest.Patience))
	silent, err := l.Accept()
	if l.Close(); err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	sum(t, joined(t, startJoin(t, configs[0])), joined(t, second))
}
