// Serve is an HTTP service that finds the nearest neighbours of a vector. All
// requests share one engine.
//
// Rank 0 speaks HTTP. Each other rank is a shard, whose vectors are split over the
// replicas of a parallel device. A request opens a scope, every shard searches,
// and a gather with a quorum brings back what they found in time.
//
//	go run ./examples/serve -addr 127.0.0.1:8080 -dim 4
//	curl 127.0.0.1:8080/search -d '{"vector": [1, 2, 3, 4], "k": 3}'
//
// Metrics are at /metrics, and the flight recorder is at /debug/troupe. Under a
// launcher each process holds one shard, and the first also serves HTTP:
//
//	go build -o bin/ ./cmd/troupe ./examples/serve
//	bin/troupe run -n 3 -- bin/serve -addr 127.0.0.1:8080
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	exporter "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/sdk/metric"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/cluster"
	"github.com/troupe-engine/troupe/collectives"
)

// frontRank holds no vectors. A quorum cannot go on without its root, so a root
// that searched would be the one shard that may not be slow.
const frontRank = 0

// drainLimit is the longest that a request can take, and is shorter than troupe run's grace.
const drainLimit = 8 * time.Second

type settings struct {
	addr                    string
	vectors, dim            int
	shards, replicas        int
	quorum, inFlight, stall int
}

func main() {
	var s settings
	flag.StringVar(&s.addr, "addr", "127.0.0.1:8080", "where to serve HTTP, as `host:port`")
	flag.IntVar(&s.vectors, "vectors", 100_000, "how many random vectors to search")
	flag.IntVar(&s.dim, "dim", 32, "the length of a vector")
	flag.IntVar(&s.shards, "shards", 3, "how many shards there are; under a launcher, one for each process")
	flag.IntVar(&s.replicas, "replicas", 2, "how many CPU devices each shard has")
	flag.IntVar(&s.quorum, "quorum", 0, "the fewest shards that an answer needs (default more than half)")
	flag.IntVar(&s.inFlight, "in-flight", 128, "how many searches may run at once; more get 429")
	flag.IntVar(&s.stall, "stall", 0, "make this `shard`, from 1, hang on every search")
	flag.Parse()
	if flag.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "serve: %q is not a flag\n", flag.Arg(0))
		os.Exit(2)
	}
	stopping, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(stopping, stop) // so that a second signal kills
	if err := run(stopping, s); err != nil {
		fmt.Fprintln(os.Stderr, "serve:", err)
		os.Exit(1)
	}
}

func (s *settings) check() error {
	if s.quorum == 0 {
		s.quorum = s.shards/2 + 1
	}
	within := func(name string, n, least, most int) error {
		if n < least || n > most {
			return fmt.Errorf("-%s must be from %d to %d, not %d", name, least, most, n)
		}
		return nil
	}
	if err := errors.Join(within("shards", s.shards, 1, 256), within("dim", s.dim, 1, 4096)); err != nil {
		return err
	}
	return errors.Join(
		within("vectors", s.vectors, 1, 1<<28/s.dim), within("replicas", s.replicas, 1, 8),
		within("quorum", s.quorum, 1, s.shards), within("in-flight", s.inFlight, 1, 1024), within("stall", s.stall, 0, s.shards),
	)
}

func run(stopping context.Context, s settings) (err error) {
	var job *cluster.Config
	localShards := s.shards
	if cfg, err := cluster.FromEnv(); err == nil {
		if job, s.shards, localShards = &cfg, cfg.Size, 1; cfg.Rank == 0 {
			cfg.Local = 2 // the front, and a shard
		}
	} else if !errors.Is(err, cluster.ErrNotLaunched) {
		return err
	}
	if err := s.check(); err != nil {
		return err
	}

	logger := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector())
	reader, err := exporter.New(exporter.WithRegisterer(registry))
	if err != nil {
		return err
	}
	meters := metric.NewMeterProvider(metric.WithReader(reader))
	defer func() { err = errors.Join(err, meters.Shutdown(context.Background())) }()

	eng, err := troupe.New(troupe.WithCPUs(1+localShards*s.replicas),
		troupe.WithLogger(logger), troupe.WithMeterProvider(meters), troupe.WithFlightRecorder(1024))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, eng.Close()) }() // and with it the group or the node
	devices, err := shardDevices(eng, localShards, s.replicas)
	if err != nil {
		return err
	}
	ranks, err := connect(stopping, eng, job, 1+s.shards)
	if err != nil {
		return err
	}

	// A launcher signals every process, but the shards must outlast the front's
	// last request. They end when it leaves.
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	defer context.AfterFunc(stopping, func() { time.AfterFunc(drainLimit, cancel) })()

	return ranks.Run(ctx, func(ctx context.Context, r *collectives.Rank) error {
		if r.ID() == frontRank {
			return serveHTTP(ctx, stopping, s, r, promhttp.HandlerFor(registry, promhttp.HandlerOpts{}), eng.DebugHandler())
		}
		return serveShard(ctx, eng, devices[(r.ID()-1)%localShards], s, r)
	})
}

// A runner is a group or a node. The rest of the program is the same for both.
type runner interface {
	Run(context.Context, func(context.Context, *collectives.Rank) error) error
}

func connect(ctx context.Context, eng *troupe.Engine, job *cluster.Config, size int) (runner, error) {
	if job == nil {
		return eng.NewGroup(size)
	}
	return cluster.Join(ctx, eng, *job)
}
