// Package bench is the command "stress bench": it times a collective by size, in
// one process or across several.
package bench

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/cluster"
	"github.com/troupe-engine/troupe/collectives"
)

// Main runs the command, and returns its exit status: 2 for bad arguments, 1 for
// a failure or a wrong value, and 130 for an interrupt.
func Main(args []string, stdout, stderr io.Writer) int {
	s, err := parse(args, stderr)
	if errors.Is(err, flag.ErrHelp) {
		return 0
	}
	if err != nil {
		fmt.Fprintln(stderr, "bench:", err)
		return 2
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if s.transport != inProcess && !launched() {
		err = launch(ctx, s, args, stdout)
	} else {
		err = s.run(ctx, stdout)
	}
	if err != nil && ctx.Err() != nil {
		fmt.Fprintln(stderr, "bench: interrupted")
		return 130
	}
	if err != nil {
		fmt.Fprintln(stderr, "bench:", err)
		return 1
	}
	return 0
}

// launched reports whether this process is one of a job's. Whatever the
// launcher, the user must have given it the secret.
func launched() bool {
	return os.Getenv("TROUPE_SECRET") != "" || os.Getenv("TROUPE_SECRET_FILE") != ""
}

func (s *settings) run(ctx context.Context, stdout io.Writer) error {
	eng, err := troupe.New(troupe.WithCPUs(1))
	if err != nil {
		return err
	}
	defer eng.Close()
	eachRank := func(ctx context.Context, r *collectives.Rank) error { return s.measureAll(ctx, r, stdout) }
	if !launched() {
		g, err := eng.NewGroup(s.ranks)
		if err != nil {
			return err
		}
		return g.Run(ctx, eachRank)
	}

	cfg, err := cluster.FromEnv()
	if err != nil {
		return err
	}
	s.chooseTransport(&cfg)
	useRelay(&cfg)
	node, err := cluster.Join(ctx, eng, cfg)
	if err != nil {
		return err
	}
	return errors.Join(eachRank(ctx, node.Rank()), node.Close())
}

// chooseTransport applies -transport, or without it names what the environment chose.
func (s *settings) chooseTransport(cfg *cluster.Config) {
	switch {
	case s.transport == overShm:
		cfg.Transport = cluster.TransportAuto
	case s.transport != inProcess:
		cfg.Transport, cfg.Plaintext = cluster.TransportTCP, s.transport == overTCP
	case cfg.Transport != cluster.TransportTCP:
		s.transport = string(cluster.TransportAuto)
	case cfg.Plaintext:
		s.transport = overTCP
	default:
		s.transport = overTLS
	}
}

func (s *settings) measureAll(ctx context.Context, r *collectives.Rank, stdout io.Writer) error {
	if r.ID() != 0 {
		stdout = io.Discard
	}
	out := newReport(s, r.Size(), stdout)
	wrong := 0
	for _, bytes := range s.sizes {
		row, err := s.measure(ctx, r, s.elemType.workload(s, r, bytes))
		if err != nil {
			return err
		}
		out.add(row)
		wrong += row.Wrong
	}
	if wrong > 0 {
		return fmt.Errorf("%d values were wrong", wrong)
	}
	return nil
}
