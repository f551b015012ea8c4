package cluster_test

import (
	"context"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"testing"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/cluster"
	ct "github.com/troupe-engine/troupe/cluster/internal/clustertest"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/scheduler"
	"github.com/troupe-engine/troupe/tensor"
)

// joinAndConnect returns the engines of a job whose large rounds are right, and in which
// every process has a link to every other.
func joinAndConnect(t *testing.T, configs []cluster.Config, join joinFunc) []*troupe.Engine {
	ctx, engines := ct.Context(t), make([]*troupe.Engine, len(configs))
	ct.All(t, len(configs), func(i int) error {
		engines[i] = ct.Engine(t)
		node, err := join(ctx, engines[i], configs[i])
		if err != nil {
			return err
		}
		return node.Run(ctx, func(ctx context.Context, r *collectives.Rank) error {
			if err := ct.ConnectAll(ctx, r); err != nil {
				return err
			}
			return ct.CheckLarge(ctx, r, 1)
		})
	})
	return engines
}

func TestTwoProcessesShareMemoryOnlyIfBothAllowIt(t *testing.T) {
	testenv.Slow(t)
	const auto, tcp = cluster.TransportAuto, cluster.TransportTCP
	for name, c := range map[string]struct {
		transports []cluster.Transport
		plaintext  bool
	}{
		"the default":     {transports: []cluster.Transport{"", "", auto}},
		"none allows it":  {transports: []cluster.Transport{tcp, tcp}},
		"rank 0 does not": {transports: []cluster.Transport{tcp, auto, auto, auto}},
		"they alternate":  {transports: []cluster.Transport{auto, tcp, auto, tcp}},
		"with plaintext":  {transports: []cluster.Transport{auto, auto, tcp}, plaintext: true},
	} {
		t.Run(name, func(t *testing.T) {
			configs := ct.Configs(t, len(c.transports), func(cfg *cluster.Config) { cfg.Transport, cfg.Plaintext = c.transports[cfg.Rank], c.plaintext })
			for self, engine := range joinAndConnect(t, configs, cluster.Join) {
				want := map[int]string{}
				for peer, transport := range c.transports {
					if want[peer] = ct.TLS; transport != tcp && c.transports[self] != tcp {
						want[peer] = ct.Nearby()
					}
					if c.plaintext && want[peer] == ct.TLS {
						want[peer] = ct.Plaintext
					}
				}
				delete(want, self)
				if got := ct.Links(engine); !maps.Equal(got, want) {
					t.Errorf("process %d has the links %v, want %v", self, got, want)
				}
			}
		})
	}
}

func TestAnUnknownTransportIsRefused(t *testing.T) {
	const want = `the transport must be "auto" or "tcp", not "shm"`
	ctx, engine := ct.Context(t), ct.Engine(t)
	cfg := ct.Configs(t, 1, func(c *cluster.Config) { c.Transport = "shm" })[0]
	_, err := cluster.Join(ctx, engine, cfg)
	wantError(t, err, troupe.ErrInvalidArgument, want)
	_, err = cluster.Serve(ctx, engine, cluster.WorkerConfig{Listen: "127.0.0.1", Secret: cfg.Secret, Transport: cfg.Transport})
	wantError(t, err, troupe.ErrInvalidArgument, want)
	workers := cluster.Description{Jobs: map[string][]string{"w": {cfg.Addr}}}
	_, err = cluster.Connect(ctx, engine, workers, cluster.ClientConfig{Secret: cfg.Secret, Transport: cfg.Transport})
	wantError(t, err, troupe.ErrInvalidArgument, want)
}

func TestTheDebugPageListsTheLinks(t *testing.T) {
	if page := ct.DebugPage(ct.Engine(t), "format=json"); !regexp.MustCompile(`"links":\[\]`).MatchString(page) {
		t.Errorf("an engine in no job answers %s", page)
	}
	engine := joinAndConnect(t, ct.Configs(t, 3, func(c *cluster.Config) {
		if c.Local = []int{1, 3, 1}[c.Rank]; c.Rank == 2 {
			c.Transport = cluster.TransportTCP
		}
	}), cluster.Join)[0]
	var page struct{ Links json.RawMessage }
	if err := json.Unmarshal([]byte(ct.DebugPage(engine, "format=json")), &page); err != nil {
		t.Fatal(err)
	}
	near, far := `[a-z -]*`+ct.Nearby(), `[a-z]+-tcp with TLS`
	for text, want := range map[string]string{
		string(page.Links): `^\[{"ranks":\[1,2,3\],"group_size":5,"transport":"` + near + `"},{"ranks":\[4\],"group_size":5,"transport":"` + far + `"}\]$`,
		regexp.MustCompile(`(<[^>]*>|\s)+`).ReplaceAllString(ct.DebugPage(engine, ""), " "): `Links to other processes Ranks Where Transport ranks 1–3 group of 5 ` +
			near + ` rank 4 group of 5 ` + far,
	} {
		if !regexp.MustCompile(want).MatchString(text) {
			t.Errorf("%s\ndoes not match %s", text, want)
		}
	}
}

// largeCollectives returns ops whose bits depend on the order of the additions.
func largeCollectives(s *scheduler.Stream) (results []ops.Handle) {
	weights := make([]float32, 12*7_001) // more than a rank shows in one step
	for i := range weights {
		weights[i] = float32(i%1013-500) / float32(1+i%37)
	}
	x := ops.Mul(s, ops.Exp(s, ops.Mul(s, index(s), ops.Scalar(s, float32(.7)))), ops.Const(s, tensor.Vector(weights)))
	for _, x := range []ops.Handle{x, ops.Cast(s, x, tensor.BFloat16)} {
		results = append(results, ops.AllReduce(s, x, collectives.Mean), ops.ReduceScatter(s, x, collectives.Sum), ops.Broadcast(s, x, 2), ops.AllGather(s, x))
	}
	return results
}

// localElements returns those of all the components of h in this process.
func localElements(t *testing.T, s *scheduler.Stream, h ops.Handle) []float32 {
	t.Helper()
	got, err := ops.Join(s, ops.Reshape(s, ops.Cast(s, h, tensor.Float32), -1), 0).Value(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	elements, _ := tensor.Values[float32](got)
	return elements
}

func streamOnOneDevice(t *testing.T, replicas int) *scheduler.Stream {
	one := ct.Engine(t, troupe.WithCPUs(replicas))
	device, _ := one.Parallel(one.Devices()...)
	return one.Stream(ct.Context(t)).On(device)
}

func wantLinks(t *testing.T, engine *troupe.Engine, want string) {
	t.Helper()
	links := ct.Links(engine)
	if kinds := slices.Compact(slices.Collect(maps.Values(links))); len(kinds) != 1 || kinds[0] != want {
		t.Errorf("the links are %v, and all should be %s", links, want)
	}
}

func TestLargeTensorsOnBoundStreamsKeepTheirBitsInSharedMemory(t *testing.T) {
	testenv.Slow(t)
	for _, locals := range [][]int{{1, 1, 1}, {2, 2}, {3, 2}} {
		all, ctx := joinWithDevices(t, locals...), ct.Context(t)
		var streams []*scheduler.Stream
		var results [][]ops.Handle
		for _, p := range all {
			s := p.stream(ctx)
			streams, results = append(streams, s), append(results, largeCollectives(s))
		}
		alone := streamOnOneDevice(t, all[0].Rank().Size())
		for i, want := range largeCollectives(alone) {
			var got []float32
			for p, s := range streams {
				got = append(got, localElements(t, s, results[p][i])...)
			}
			if !slices.Equal(got, localElements(t, alone, want)) {
				t.Errorf("with the ranks %v, result %d differs from that of one device", locals, i)
			}
		}
		for _, p := range all {
			wantLinks(t, p.engine, ct.Nearby())
		}
	}
}

func TestTheReplicasOfWorkersKeepTheirBitsOnEveryTransport(t *testing.T) {
	testenv.Slow(t)
	const auto, tcp = cluster.TransportAuto, cluster.TransportTCP
	alone := streamOnOneDevice(t, 4)
	want := largeCollectives(alone)
	for name, c := range map[string]struct {
		client, workers        cluster.Transport
		ofClient, ofLastWorker string // the links; the client holds rank 0, and that worker 2 and 3
	}{
		"the default":        {"", "", ct.Nearby(), ct.Nearby()},
		"the client has TCP": {tcp, auto, ct.TLS, ct.Nearby()},
		"workers have TCP":   {auto, tcp, ct.TLS, ct.TLS},
	} {
		t.Run(name, func(t *testing.T) {
			const secret = "a secret for this test alone"
			ctx, client := ct.Context(t), ct.Engine(t)
			var addrs []string
			var served *troupe.Engine
			for range 2 {
				served = ct.Engine(t, troupe.WithCPUs(2))
				w, err := cluster.Serve(ctx, served, cluster.WorkerConfig{Listen: "127.0.0.1", Secret: secret, Transport: c.workers})
				if err != nil {
					t.Fatal(err)
				}
				addrs = append(addrs, w.Addr())
			}
			workers := cluster.Description{Jobs: map[string][]string{"w": addrs}}
			if _, err := cluster.Connect(ctx, client, workers, cluster.ClientConfig{Secret: secret, Transport: c.client}); err != nil {
				t.Fatal(err)
			}
			device, err := client.Parallel("CPU:0", "/job:w/task:0/device:CPU:0", "/job:w/task:1/device:CPU:0", "/job:w/task:1/device:CPU:1")
			if err != nil {
				t.Fatal(err)
			}
			s := client.Stream(ctx).On(device)
			for i, got := range largeCollectives(s) {
				if !slices.Equal(localElements(t, s, got), localElements(t, alone, want[i])) {
					t.Errorf("result %d differs from that of one process", i)
				}
			}
			wantLinks(t, client, c.ofClient)
			if links := ct.Links(served); links[1] != c.ofLastWorker {
				t.Errorf("the last worker has the links %v, and that to rank 1 should be %s", links, c.ofLastWorker)
			}
		})
	}
}
