package cluster_test

import (
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/cluster"
	ct "github.com/troupe-engine/troupe/cluster/internal/clustertest"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

// linksOnTwoHosts returns the links of a process, if 0 and 1 are on one host and 2 and 3
// on another, and each holds local ranks.
func linksOnTwoHosts(process, local int) map[int]string {
	want := map[int]string{}
	for rank := range 4 * local {
		switch peer := rank / local; {
		case peer/2 != process/2:
			want[rank] = ct.TLS
		case peer != process:
			want[rank] = ct.SharedMemory
		}
	}
	return want
}

func TestProcessesShareMemoryWithinAHostAndEncryptBetweenHosts(t *testing.T) {
	testenv.Slow(t)
	hosts := twoHosts(t)
	for _, local := range testenv.Size([]int{1, 2}, []int{2}) {
		t.Run(fmt.Sprint(local, " ranks each"), func(t *testing.T) {
			var p []*ct.Process
			for i, cfg := range ct.Configs(t, 4, func(c *cluster.Config) { c.Addr, c.Local = fmt.Sprint(firstHost, ":700", local), local }) {
				p = append(p, ct.Start(t, cfg, hosts[i/2].enter...))
			}
			ct.Succeed(p...)
			for range 4 { // each has another root
				ct.Do(ct.Large, p...)
			}
			for i, r := range ct.Do(ct.Connect, p...) {
				if want := linksOnTwoHosts(i, local); !maps.Equal(r.Links, want) {
					t.Errorf("process %d has the links %v, want %v", i, r.Links, want)
				}
			}
		})
	}
}

// farHostVariable has the network namespace of the second host, in a test on the first.
const farHostVariable = "TROUPE_TEST_FAR_HOST"

// The suite needs all ranks in one process. So this test runs itself again on the first
// host, and half the nodes join from a thread on the second. That thread decides which
// host a node takes itself to be on, and where it listens. Later dials start on the first.
func TestCollectivesOnTwoHosts(t *testing.T) {
	testenv.Slow(t)
	far := os.Getenv(farHostVariable)
	if far == "" {
		hosts, limit := twoHosts(t), 10*time.Minute
		if deadline, ok := t.Deadline(); ok {
			limit = time.Until(deadline) * 9 / 10
		}
		args := slices.Concat(hosts[0].enter, []string{os.Args[0], "-test.run=^" + t.Name() + "$", "-test.short", "-test.v", fmt.Sprint("-test.timeout=", limit)})
		cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
		cmd.Env = append(os.Environ(), farHostVariable+"=/proc/"+hosts[1].pid+"/ns/net")
		if output, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(output), "--- PASS: "+t.Name()+"/results") {
			t.Fatalf("%v:\n%s", err, output)
		}
		return
	}

	var jobs atomic.Int32
	configs := func(t *testing.T, size int) []cluster.Config {
		addr := fmt.Sprint(firstHost, ":", 7000+jobs.Add(1))
		return ct.Configs(t, size, func(c *cluster.Config) { c.Addr = addr })
	}
	join := func(ctx context.Context, e *troupe.Engine, cfg cluster.Config) (*cluster.Node, error) {
		if 2*cfg.Rank < cfg.Size {
			return cluster.Join(ctx, e, cfg)
		}
		return joinFrom(ctx, far, e, cfg)
	}
	t.Run("links", func(t *testing.T) {
		for i, engine := range joinAndConnect(t, configs(t, 4), join) {
			if got, want := ct.Links(engine), linksOnTwoHosts(i, 1); !maps.Equal(got, want) {
				t.Errorf("process %d has the links %v, want %v", i, got, want)
			}
		}
	})
	runSuiteWith(t, true, configs, join)
}

// joinFrom joins from a thread in the network namespace at path.
func joinFrom(ctx context.Context, path string, e *troupe.Engine, cfg cluster.Config) (*cluster.Node, error) {
	runtime.LockOSThread()
	var home, away *os.File
	home, err := os.Open("/proc/thread-self/ns/net")
	if err == nil {
		defer home.Close()
		away, err = os.Open(path)
	}
	if err == nil {
		defer away.Close()
		err = unix.Setns(int(away.Fd()), unix.CLONE_NEWNET)
	}
	if err != nil {
		return nil, err
	}
	defer func() {
		if unix.Setns(int(home.Fd()), unix.CLONE_NEWNET) == nil { // or else the thread ends with the goroutine
			runtime.UnlockOSThread()
		}
	}()
	return cluster.Join(ctx, e, cfg)
}

// Each process also has a user namespace of its own, so none may trace another.
func TestSharedMemoryNeedsNoRoomInDevShm(t *testing.T) {
	testenv.Slow(t)
	newNamespace(t, "unshare", "--map-root-user", "--mount")
	var p []*ct.Process
	for i, cfg := range ct.Configs(t, 3, nil) {
		mount := []string{
			"mount -t tmpfs -o size=4k tmpfs /dev/shm",
			"mount -t tmpfs -o ro tmpfs /dev/shm",
			"mount -t tmpfs -o ro tmpfs /dev && test ! -e /dev/shm",
		}[i]
		p = append(p, ct.Start(t, cfg, "unshare", "--map-root-user", "--mount", "sh", "-c", mount+` && exec "$0"`))
	}
	ct.Succeed(p...)
	ct.Do(ct.Large, p...)
	for i, r := range ct.Do(ct.Connect, p...) {
		if want := map[int]string{(i + 1) % 3: ct.SharedMemory, (i + 2) % 3: ct.SharedMemory}; !maps.Equal(r.Links, want) {
			t.Errorf("process %d has the links %v, want %v", i, r.Links, want)
		}
	}
}

// segmentsOf returns the inodes of the shared memory that a process has mapped or open.
func segmentsOf(p *ct.Process) map[string]bool {
	const name = "/memfd:troupe"
	inodes := map[string]bool{}
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/maps", p.PID()))
	for line := range strings.Lines(string(text)) {
		if strings.Contains(line, name) {
			inodes[strings.Fields(line)[4]] = true
		}
	}
	files, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", p.PID()))
	for _, file := range files {
		var stat unix.Stat_t
		if target, _ := os.Readlink(file); strings.HasPrefix(target, name) && unix.Stat(file, &stat) == nil {
			inodes[fmt.Sprint(stat.Ino)] = true
		}
	}
	return inodes
}

func TestAKilledProcessLeavesNoSharedMemoryBehind(t *testing.T) {
	testenv.Slow(t)
	host := newNamespace(t, "unshare", "--map-root-user", "--net") // in which all sockets are the job's
	host.ip("link set lo up")
	sockets := func() int {
		text, _ := os.ReadFile("/proc/" + host.pid + "/net/unix")
		return strings.Count(string(text), "@troupe-")
	}
	var p []*ct.Process
	for _, cfg := range ct.Configs(t, 3, patient) {
		p = append(p, ct.Start(t, cfg, host.enter...))
	}
	ct.Succeed(p...)
	ct.Do(ct.Connect, p...)
	victims, survivors := segmentsOf(p[2]), p[:2]
	if len(victims) == 0 || sockets() == 0 {
		t.Fatalf("the victim has the segments %v, and there are %d sockets", victims, sockets())
	}
	ct.Tell(ct.LoopLarge, p...)
	ct.Succeed(p...)
	killed := time.Now()
	p[2].Kill()
	ct.ExpectLost(2, killed, ct.Patience, survivors...)
	ct.Do(ct.Regroup, survivors...)
	ct.Do(ct.Large, survivors...)
	for i, survivor := range survivors {
		for inode := range segmentsOf(survivor) {
			if victims[inode] {
				t.Errorf("process %d keeps a segment of the generation before", i)
			}
		}
	}
	ct.Do(ct.Close, survivors...)
	if first, second := segmentsOf(p[0]), segmentsOf(p[1]); len(first)+len(second)+sockets() > 0 {
		t.Errorf("after Close there are the segments %v and %v, and %d sockets", first, second, sockets())
	}
}
