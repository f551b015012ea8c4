package cluster_test

import (
	"context"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/cluster"
	ct "github.com/troupe-engine/troupe/cluster/internal/clustertest"
	"github.com/troupe-engine/troupe/internal/testkit/enginetest"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

// resolving returns a command that runs another in ns, where the name "head" means ip.
func resolving(t *testing.T, ns namespace, ip string) []string {
	hosts := filepath.Join(t.TempDir(), "hosts")
	if err := os.WriteFile(hosts, []byte(ip+" head\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	return slices.Concat(ns.enter, []string{"unshare", "--mount", "sh", "-c", `mount --bind "$0" /etc/hosts && exec "$@"`, hosts})
}

func TestListeningEverywhereOvercomesAHostNameThatMeansLoopback(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	hosts := twoHosts(t)
	enter := [][]string{resolving(t, hosts[0], "127.0.1.1"), resolving(t, hosts[1], firstHost)}
	var p []*ct.Process
	for i, cfg := range ct.Configs(t, 4, func(c *cluster.Config) { c.Addr, c.Listen = "head:7000", "0.0.0.0" }) {
		p = append(p, ct.Start(t, cfg, enter[i/2]...))
	}
	ct.Succeed(p...)
	ct.Do(ct.Connect, p...)
}

// onLog calls a function with each line of a log.
type onLog func(line string)

func (f onLog) Write(p []byte) (int, error) { f(string(p)); return len(p), nil }

func TestAHostNameThatMeansLoopbackIsNamed(t *testing.T) {
	testenv.Slow(t)
	if os.Getenv("TROUPE_ADDR") != "head:7000" {
		t.Parallel()
		args := append(resolving(t, twoHosts(t)[0], "127.0.1.1"), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.v")
		cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
		cmd.Env = append(os.Environ(), "TROUPE_ADDR=head:7000", "TROUPE_SECRET=sixteen-bytes-or-more", "SLURM_STEP_NUM_TASKS=2")
		if output, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(output), "--- PASS") {
			t.Fatalf("%v:\n%s", err, output)
		}
		return
	}
	for _, c := range []struct {
		rank, nodes string
		kind        error
	}{{"0", "2", troupe.ErrInvalidArgument}, {"0", "1", context.Canceled}, {"1", "2", context.Canceled}} {
		t.Setenv("SLURM_PROCID", c.rank)
		t.Setenv("SLURM_STEP_NUM_NODES", c.nodes)
		cfg, err := cluster.FromEnv()
		if err != nil {
			t.Fatal(err)
		}
		cfg.HeartbeatLimit = shortLimit
		ctx, cancel := context.WithCancel(t.Context())
		log := slog.New(slog.NewTextHandler(onLog(func(line string) {
			if strings.Contains(line, "still waiting") && strings.Contains(line, "127.0.1.1") {
				cancel()
			}
		}), nil))
		_, err = cluster.Join(ctx, enginetest.New(t, troupe.WithLogger(log)).Engine, cfg)
		cancel()
		wantError(t, err, c.kind, "127.0.1.1", "TROUPE_LISTEN")
	}
}
