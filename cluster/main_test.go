package cluster_test

import (
	"errors"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/troupe-engine/troupe/cluster"
	"github.com/troupe-engine/troupe/cluster/internal/clustertest"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

func TestMain(m *testing.M) {
	clustertest.ServeIfChild(nil)
	testenv.Overlap(6)
	goleak.VerifyTestMain(m, goleak.Cleanup(testenv.Exit))
}

func wantError(t *testing.T, err, kind error, words ...string) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Fatalf("got %v, want %v", err, kind)
	}
	for _, w := range words {
		if !strings.Contains(err.Error(), w) {
			t.Errorf("%q does not say %q", err, w)
		}
	}
}

func eachTransport(t *testing.T, test func(*testing.T, cluster.Transport)) {
	for _, transport := range []cluster.Transport{cluster.TransportAuto, cluster.TransportTCP} {
		t.Run(string(transport), func(t *testing.T) { test(t, transport) })
	}
}

func eachTransportAtOnce(t *testing.T, test func(*testing.T, cluster.Transport)) {
	eachTransport(t, func(t *testing.T, transport cluster.Transport) {
		t.Parallel()
		test(t, transport)
	})
}

func sum(t *testing.T, nodes ...*cluster.Node) {
	t.Helper()
	ctx := clustertest.Context(t)
	clustertest.All(t, len(nodes), func(i int) error { return nodes[i].Run(ctx, clustertest.CheckSum) })
}

func regroup(t *testing.T, nodes ...*cluster.Node) {
	t.Helper()
	ctx := clustertest.Context(t)
	clustertest.All(t, len(nodes), func(i int) error {
		_, err := nodes[i].Regroup(ctx)
		return err
	})
}

// startJoin joins in the background.
func startJoin(t *testing.T, cfg cluster.Config) (wait func() (*cluster.Node, error)) {
	ctx, engine := clustertest.Context(t), clustertest.Engine(t)
	var node *cluster.Node
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		node, err = cluster.Join(ctx, engine, cfg)
	}()
	t.Cleanup(func() { <-done })
	return func() (*cluster.Node, error) {
		<-done
		return node, err
	}
}

func joined(t *testing.T, wait func() (*cluster.Node, error)) *cluster.Node {
	t.Helper()
	node, err := wait()
	if err != nil {
		t.Fatal(err)
	}
	return node
}
