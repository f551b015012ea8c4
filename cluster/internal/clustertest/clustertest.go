// Package clustertest starts jobs for tests: as nodes in the test's own process,
// or as processes of their own.
package clustertest

import (
	"context"
	"crypto/rand"
	"errors"
	"net"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/cluster"
)

// Patience is how long a test waits for something that must happen.
const Patience = time.Minute

// Context ends with the test, or after Patience.
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	t.Cleanup(cancel)
	return ctx
}

// FreeAddr returns a loopback address where nothing listens. On Linux its host
// is random, so that nobody else can take the port meanwhile.
func FreeAddr(t testing.TB) string {
	t.Helper()
	ip := net.IP{127, 0, 0, 1}
	if runtime.GOOS == "linux" {
		rand.Read(ip[1:])
		ip[1] = ip[1]%128 + 1
	}
	l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: ip})
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	return l.Addr().String()
}

// Configs returns the configurations of a new job on loopback, each after edit,
// which may be nil.
func Configs(t testing.TB, size int, edit func(*cluster.Config)) []cluster.Config {
	t.Helper()
	addr, secret := FreeAddr(t), rand.Text()
	configs := make([]cluster.Config, size)
	for i := range configs {
		configs[i] = cluster.Config{Rank: i, Size: size, Addr: addr, Secret: secret}
		if edit != nil {
			edit(&configs[i])
		}
	}
	return configs
}

// Engine returns an engine that closes with the test.
func Engine(t testing.TB, opts ...troupe.Option) *troupe.Engine {
	t.Helper()
	e, err := troupe.New(append([]troupe.Option{troupe.WithCPUs(1)}, opts...)...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { e.Close() })
	return e
}

// Join joins one node for each configuration, each on an engine of its own, made
// with opts. They close with the test.
func Join(t testing.TB, configs []cluster.Config, opts ...troupe.Option) []*cluster.Node {
	t.Helper()
	engines := make([]*troupe.Engine, len(configs))
	for i := range engines {
		engines[i] = Engine(t, opts...)
	}
	ctx := Context(t)
	nodes := make([]*cluster.Node, len(configs))
	All(t, len(configs), func(i int) (err error) {
		nodes[i], err = cluster.Join(ctx, engines[i], configs[i])
		return err
	})
	return nodes
}

// Each calls f with 0 to n-1, all at once, and returns their errors.
func Each(n int, f func(i int) error) []error {
	failures := make([]error, n)
	var calls sync.WaitGroup
	for i := range n {
		calls.Go(func() { failures[i] = f(i) })
	}
	calls.Wait()
	return failures
}

// All is Each, and stops the test on any error.
func All(t testing.TB, n int, f func(i int) error) {
	t.Helper()
	if err := errors.Join(Each(n, f)...); err != nil {
		t.Fatal(err)
	}
}
