package cluster_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/troupe-engine/troupe/cluster"
	ct "github.com/troupe-engine/troupe/cluster/internal/clustertest"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

// listeningHosts returns the hosts that this process listens on, in the kernel's hex.
func listeningHosts() (hosts []string) {
	ours := map[string]bool{}
	files, _ := filepath.Glob("/proc/self/fd/*")
	for _, file := range files {
		target, _ := os.Readlink(file)
		ours[target] = true
	}
	for _, table := range []string{"tcp", "tcp6"} {
		text, _ := os.ReadFile("/proc/self/net/" + table)
		for line := range strings.Lines(string(text)) {
			const listening = "0A"
			if f := strings.Fields(line); len(f) > 9 && f[3] == listening && ours["socket:["+f[9]+"]"] {
				host, _, _ := strings.Cut(f[1], ":")
				hosts = append(hosts, host)
			}
		}
	}
	return hosts
}

func TestNodesListenOnlyOnTheInterfaceOfTheRendezvous(t *testing.T) {
	sum(t, ct.Join(t, ct.Configs(t, 3, nil))...)
	hosts := listeningHosts()
	if len(hosts) != 3 || slices.ContainsFunc(hosts, func(h string) bool { return len(h) != 8 || !strings.HasSuffix(h, "7F") }) {
		t.Errorf("three nodes listen on %q, want one loopback address each", hosts)
	}
}

// A namespace is a network of the test's own. It needs no privilege.
type namespace struct {
	t     *testing.T
	pid   string
	enter []string
}

func newNamespace(t *testing.T, command ...string) namespace {
	holder := exec.Command(command[0], append(command[1:], "sh", "-c", "echo; exec cat")...)
	input, _ := holder.StdinPipe()
	output, _ := holder.StdoutPipe()
	err := holder.Start()
	if err == nil {
		t.Cleanup(func() {
			input.Close()
			holder.Wait()
		})
		_, err = output.Read(make([]byte, 1))
	}
	if _, noIP := exec.LookPath("ip"); err != nil || noIP != nil {
		testenv.Missing(t, "iproute2 and util-linux, and allow user namespaces")
	}
	pid := strconv.Itoa(holder.Process.Pid)
	return namespace{t, pid, []string{"nsenter", "--target", pid, "--user", "--net", "--preserve-credentials"}}
}

func (ns namespace) ip(commands ...string) {
	ns.t.Helper()
	cmd := exec.Command(ns.enter[0], slices.Concat(ns.enter[1:], []string{"ip", "-batch", "-"})...)
	cmd.Stdin = strings.NewReader(strings.Join(commands, "\n") + "\n")
	if output, err := cmd.CombinedOutput(); err != nil {
		ns.t.Fatalf("ip %q: %v: %s", commands, err, output)
	}
}

// firstHost is the address of the first of twoHosts.
const firstHost = "192.0.2.1"

// twoHosts returns two namespaces that are joined by the links side0 and side1.
func twoHosts(t *testing.T) []namespace {
	near := newNamespace(t, "unshare", "--map-root-user", "--net")
	far := newNamespace(t, slices.Concat(near.enter, []string{"unshare", "--net"})...)
	near.ip("link add side0 type veth peer name side1 netns " + far.pid)
	sides := []namespace{near, far}
	for i, side := range sides {
		side.ip("link set lo up", fmt.Sprintf("address add 192.0.2.%d/24 dev side%d", i+1, i), fmt.Sprintf("link set side%d up", i))
	}
	return sides
}

func TestOnceOneSideOfAPartitionHasRegroupedTheOtherCompletesNoRound(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	sides := twoHosts(t)
	near := sides[0]
	var p []*ct.Process
	for i, cfg := range ct.Configs(t, 4, func(c *cluster.Config) { c.Addr, c.HeartbeatLimit = firstHost+":7000", shortLimit }) {
		p = append(p, ct.Start(t, cfg, sides[i/2].enter...))
	}
	ct.Succeed(p...)
	ct.Do(ct.Halves, p...)
	ct.Do(ct.Sum, p...)
	ct.Tell(ct.LoopBoth, p...)
	near.ip("link set side0 down")

	var reports []ct.Report
	for i := range p {
		r := p[i].Next()
		if !r.PeerLost || r.Expelled && i < 2 || r.Size != []int{2, 4}[i/2] {
			t.Errorf("rank %d of %d: its loop ended with %q", i, r.Size, r.Err)
		}
		reports = append(reports, r)
	}
	for _, cutOff := range reports[2:] {
		for _, regrouped := range reports[:2] {
			if cutOff.LastHalf.IsZero() || cutOff.LastHalf.After(regrouped.At) {
				t.Errorf("the far side last summed at %v, and the near side regrouped at %v", cutOff.LastHalf, regrouped.At)
			}
		}
	}

	near.ip("link set side0 up")
	for _, command := range []ct.Command{ct.Sum, ct.Regroup} {
		ct.Tell(command, p[2:]...)
		for _, cutOff := range p[2:] {
			if r := cutOff.Next(); r.Err == "" || command == ct.Regroup && !r.Expelled {
				t.Errorf("after the partition healed, %s on the far side ended with %q", command, r.Err)
			}
		}
	}
	ct.Do(ct.Sum, p[:2]...)
}
