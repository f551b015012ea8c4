package clustertest

import (
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/troupe-engine/troupe/cluster"
)

// A Process is a child: the test's own program, running one node.
type Process struct {
	t       testing.TB
	cmd     *exec.Cmd
	input   io.WriteCloser
	reports chan Report
	killed  bool
}

// Start starts a child that joins with cfg, through the wrapper command if there
// is one. Its first Report is Join's. When the test ends, so does the child,
// and it must end cleanly and leak nothing.
func Start(t testing.TB, cfg cluster.Config, wrapper ...string) *Process {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	program, err := os.Executable()
	must(err)
	args := append(wrapper[:len(wrapper):len(wrapper)], program)
	p := &Process{t: t, cmd: exec.Command(args[0], args[1:]...), reports: make(chan Report, 16)}
	p.cmd.Env = append(os.Environ(), childVariable+"=1", "GORACE=atexit_sleep_ms=0 "+os.Getenv("GORACE"))
	p.cmd.Stderr = os.Stderr
	p.input, err = p.cmd.StdinPipe()
	must(err)
	output, err := p.cmd.StdoutPipe()
	must(err)
	must(p.cmd.Start())
	go func() {
		defer close(p.reports)
		for in := json.NewDecoder(output); ; {
			var r Report
			if in.Decode(&r) != nil {
				return
			}
			p.reports <- r
		}
	}()
	t.Cleanup(p.end)
	must(json.NewEncoder(p.input).Encode(order{cfg.Rank, cfg.Size, cfg.Addr, cfg.Secret, cfg.Listen, cfg.Local, cfg.MinSize, cfg.Transport, cfg.HeartbeatLimit, cfg.Rolling}))
	return p
}

// StartAll starts a child for each configuration, and waits until all have joined.
func StartAll(t testing.TB, configs []cluster.Config) []*Process {
	t.Helper()
	processes := make([]*Process, len(configs))
	for i, cfg := range configs {
		processes[i] = Start(t, cfg)
	}
	Succeed(processes...)
	return processes
}

func (p *Process) end() {
	p.input.Close()
	stuck := time.AfterFunc(Patience, func() { p.cmd.Process.Kill() })
	defer stuck.Stop()
	for range p.reports {
	}
	if err := p.cmd.Wait(); err != nil && !p.killed {
		p.t.Errorf("a child ended with %v", err)
	}
}

// PID returns the child's process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Kill returns when the child is dead.
func (p *Process) Kill() {
	p.killed = true
	p.cmd.Process.Kill()
	for range p.reports {
	}
}

// Next waits for the child's next report.
func (p *Process) Next() Report {
	p.t.Helper()
	select {
	case r, ok := <-p.reports:
		if !ok {
			p.t.Fatal("a child ended without a report")
		}
		return r
	case <-time.After(Patience):
		p.t.Fatal("a child has not reported in time")
		panic("unreachable")
	}
}

// Tell gives each child a command, and does not wait.
func Tell(command Command, processes ...*Process) {
	for _, p := range processes {
		if err := json.NewEncoder(p.input).Encode(command); err != nil {
			p.t.Fatal(err)
		}
	}
}

// Succeed returns each child's next report, and stops the test on an error.
func Succeed(processes ...*Process) []Report {
	reports := make([]Report, len(processes))
	for i, p := range processes {
		p.t.Helper()
		if reports[i] = p.Next(); reports[i].Err != "" {
			p.t.Fatalf("child %d of %d: %s", i, len(processes), reports[i].Err)
		}
	}
	return reports
}

// Do is Tell and then Succeed.
func Do(command Command, processes ...*Process) []Report {
	processes[0].t.Helper()
	Tell(command, processes...)
	return Succeed(processes...)
}

// ExpectLost checks that each child's next report blames rank, within limit of since.
func ExpectLost(rank int, since time.Time, limit time.Duration, processes ...*Process) {
	for _, p := range processes {
		p.t.Helper()
		r := p.Next()
		took := r.At.Sub(since)
		p.t.Logf("rank %d after %v: %s", r.Rank, took, r.Err)
		if !r.PeerLost || r.Blamed != rank || took > limit {
			p.t.Errorf("rank %d blamed rank %d after %v; want rank %d lost within %v", r.Rank, r.Blamed, took, rank, limit)
		}
	}
}
