// Serve is an HTTP service that finds the nearest neighbours of a vector. All
// requests share one engine.
//
// The front speaks HTTP. The vectors are shared out among shards, and within each over
// the replicas of a parallel device. A request opens a scope, every shard searches,
// and a gather with a quorum brings back what they found in time.
//
//	go run ./examples/serve -addr 127.0.0.1:8080 -dim 4
//	curl 127.0.0.1:8080/search -d '{"vector": [1, 2, 3, 4], "k": 3}'
//
// Its health is at /healthz, metrics at /metrics, and the flight recorder at /debug/troupe.
// Under a launcher each process holds one shard, and the first also holds the front. The
// others may then freeze, die, restart, be replaced or be added while it answers:
//
//	go build -o bin/ ./cmd/troupe ./examples/serve
//	bin/troupe run -n 3 -- bin/serve -addr 127.0.0.1:8080
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"net/http"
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
)

// drainLimit is the longest that a request can take, and is shorter than troupe run's grace.
const drainLimit = 8 * time.Second

type settings struct {
	addr, adminAddr         string
	heartbeat               time.Duration
	vectors, dim            int
	shards, replicas        int
	firstShards             int // as far as this process knows before it joins
	quorum, inFlight, stall int
}

func main() {
	var s settings
	flag.StringVar(&s.addr, "addr", "127.0.0.1:8080", "where to serve HTTP, as `host:port`")
	flag.StringVar(&s.adminAddr, "admin", "", "where every process also serves its health, metrics and debug page, as `host:port`")
	flag.DurationVar(&s.heartbeat, "heartbeat", 10*time.Second, "how soon a frozen process is dropped")
	flag.IntVar(&s.vectors, "vectors", 100_000, "how many random vectors to search")
	flag.IntVar(&s.dim, "dim", 32, "the length of a vector")
	flag.IntVar(&s.shards, "shards", 3, "how many shards there are; under a launcher there is one for each process, and an added one is told here how many the service began with")
	flag.IntVar(&s.replicas, "replicas", 2, "how many CPU devices each shard has")
	flag.IntVar(&s.quorum, "quorum", 0, "the fewest shards that an answer needs (default more than half)")
	flag.IntVar(&s.inFlight, "in-flight", 128, "how many searches may run at once; more get 429")
	flag.IntVar(&s.stall, "stall", 0, "make this `shard`, from 1, hang on every search")
	flag.Parse()
	flag.Visit(func(f *flag.Flag) {
		if f.Name == "shards" {
			s.firstShards = s.shards
		}
	})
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

// A process is what the front and the shards of one process share.
type process struct {
	settings
	eng     *troupe.Engine
	logger  *slog.Logger
	metrics http.Handler
	health  health
}

func (p *process) addAdminRoutes(mux *http.ServeMux) {
	mux.Handle("GET /healthz", &p.health)
	mux.Handle("GET /metrics", p.metrics)
	mux.Handle("GET /debug/troupe", p.eng.DebugHandler())
}

func run(stopping context.Context, s settings) (err error) {
	cfg, err := cluster.FromEnv()
	launched, localShards := err == nil, s.shards
	if launched {
		s.firstShards = min(cmp.Or(max(s.firstShards, 0), cfg.Size), cfg.Size)
		s.shards, localShards = cfg.Size, 1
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

	p := &process{settings: s, eng: eng, logger: logger, metrics: promhttp.HandlerFor(registry, promhttp.HandlerOpts{})}
	if s.adminAddr != "" {
		listener, err := net.Listen("tcp", s.adminAddr)
		if err != nil {
			return err
		}
		mux := http.NewServeMux()
		p.addAdminRoutes(mux)
		admin := newServer(mux)
		defer admin.Close()
		go admin.Serve(listener)
		fmt.Printf("health and metrics at http://%s\n", listener.Addr())
	}
	if launched {
		return p.runInJob(stopping, cfg)
	}
	return p.runAlone(stopping)
}
