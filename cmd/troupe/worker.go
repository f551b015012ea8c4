package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"runtime"
	"strconv"
	"strings"
	"syscall"

	engine "github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/cluster"
	"github.com/troupe-engine/troupe/internal/launchenv"
)

const workerUsage = `Usage: troupe worker -listen HOST:PORT [FLAGS]
       troupe worker -cluster FILE [FLAGS]

Runs built-in ops for every client that has the secret in TROUPE_SECRET, or one of
those in the file TROUPE_SECRET_FILE, until it is interrupted or terminated.
TROUPE_PLAINTEXT=1 turns off the encryption of tensors and rounds, and
TROUPE_TRANSPORT=tcp turns off shared memory. TROUPE_LISTEN stands in for -listen,
and overrides the host or port that -cluster gives.

`

func workerMain(args []string) int {
	env := &launchenv.Reader{Lookup: os.Getenv}
	s := env.Settings()
	cfg := cluster.WorkerConfig{Secret: s.Secret, SecretFile: s.SecretFile, Plaintext: s.Plaintext, Transport: cluster.Transport(s.Transport)}
	flags := flag.NewFlagSet("troupe worker", flag.ContinueOnError)
	flags.StringVar(&cfg.Listen, "listen", "", "the `address` to listen on; with no port, a free one")
	description := flags.String("cluster", "", "a cluster description, whose own task gives the address; the `file` - is standard input")
	cpus := flags.Int("cpus", runtime.GOMAXPROCS(0), "how many CPU devices to offer")
	flags.Func("memory", "the `size` limit of all tensors, such as 8GiB (default half the memory of the machine or container)", func(text string) (err error) {
		cfg.MemoryLimit, err = parseSize(text)
		return err
	})
	flags.Usage = func() {
		fmt.Fprint(flags.Output(), workerUsage)
		flags.PrintDefaults()
	}
	switch err := flags.Parse(args); {
	case errors.Is(err, flag.ErrHelp):
		return 0
	case err != nil:
	case flags.NArg() > 0:
		note("worker takes only flags, and got %q", flags.Arg(0))
	case cfg.Listen != "" && *description != "", cfg.Listen+*description+s.Listen == "":
		note("give either -listen or -cluster, as in: troupe worker -listen 10.0.0.1:7000")
	case cfg.Secret == "" && cfg.SecretFile == "":
		note("set TROUPE_SECRET to the same 16 or more random bytes as the clients have, or TROUPE_SECRET_FILE to a file that holds them")
	case env.Faults() != "":
		note("%s", env.Faults())
	default:
		if err := serve(cfg, *description, s.Listen, *cpus); err != nil {
			note("%v", err)
			return 1
		}
		return 0
	}
	return usageStatus
}

func serve(cfg cluster.WorkerConfig, description, listenVariable string, cpus int) (err error) {
	if description != "" {
		if cfg.Listen, err = ownAddress(description); err != nil {
			return err
		}
		cfg.Listen = overridden(cfg.Listen, listenVariable)
	}
	cfg.Listen = cmp.Or(cfg.Listen, listenVariable)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	e, err := engine.New(engine.WithCPUs(cpus), engine.WithLogger(slog.New(slog.NewTextHandler(os.Stderr, nil))))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, e.Close()) }()
	w, err := cluster.Serve(ctx, e, cfg)
	if err != nil {
		return err
	}
	fmt.Println("listening on", w.Addr())
	<-ctx.Done()
	stop() // a second signal does not wait for the kernels
	return nil
}

// overridden returns addr with the host and the port that by has.
func overridden(addr, by string) string {
	host, port, _ := net.SplitHostPort(addr)
	byHost, byPort, err := net.SplitHostPort(by)
	if err != nil {
		byHost = strings.Trim(by, "[]")
	}
	return net.JoinHostPort(cmp.Or(byHost, host), cmp.Or(byPort, port))
}

func ownAddress(path string) (string, error) {
	file := os.Stdin
	if path != "-" {
		var err error
		if file, err = os.Open(path); err != nil {
			return "", err
		}
		defer file.Close()
	}
	const pastTheLimit = 8 << 20
	data, err := io.ReadAll(io.LimitReader(file, pastTheLimit))
	if err != nil {
		return "", err
	}
	d, err := cluster.ParseDescription(data)
	if err == nil && d.Addr() == "" {
		err = errors.New(`its "task" is missing, or has no address in "cluster"`)
	}
	if err != nil {
		return "", fmt.Errorf("%q: %w", path, err)
	}
	return d.Addr(), nil
}

var sizeUnits = map[string]float64{
	"": 1, "b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12, "kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30, "tib": 1 << 40,
}

func parseSize(text string) (int64, error) {
	text = strings.ToLower(strings.TrimSpace(text))
	digits := strings.TrimRight(text, "kmgtib")
	number, err := strconv.ParseFloat(strings.TrimSpace(digits), 64)
	if size := number * sizeUnits[text[len(digits):]]; err == nil && size >= 1 && size < 1<<62 {
		return int64(size), nil
	}
	return 0, errors.New("write a positive size, such as 500MB or 8GiB")
}
