package troupe_test

import (
	"errors"
	"os"
	"os/exec"
	"runtime/debug"
	"runtime/metrics"
	"strings"
	"testing"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/cluster"
	"github.com/troupe-engine/troupe/internal/testkit/enginetest"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

// inContainer shows the process the files of a cgroup of 128 MiB, in a mount namespace of
// its own. Making a real one needs privileges, so nothing enforces that limit.
const inContainer = `set -e; cd "$0"
echo 134217728 >memory.max; echo 0::/ >cgroup; echo "1 1 0:1 / $PWD rw - cgroup2 cgroup2 rw" >mountinfo
mount --bind cgroup /proc/$$/cgroup; mount --bind mountinfo /proc/$$/mountinfo; exec "$@"`

func TestAProcessStaysInsideItsContainersMemory(t *testing.T) {
	testenv.Slow(t)
	if os.Getenv("TROUPE_TEST_CONTAINER") == "" {
		if exec.Command("unshare", "--map-root-user", "--mount", "true").Run() != nil {
			testenv.Missing(t, "util-linux, and allow user namespaces")
		}
		self, _ := os.Executable()
		cmd := exec.CommandContext(t.Context(), "unshare", "--map-root-user", "--mount", "sh", "-c", inContainer, t.TempDir(), self, "-test.v", "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), "TROUPE_TEST_CONTAINER=1")
		if output, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(output), "--- PASS") {
			t.Fatalf("%v:\n%s", err, output)
		}
		return
	}
	debug.SetGCPercent(-1) // as if the heap were far from doubling
	f := enginetest.New(t)
	_, err := tensor.Zeros(tensor.Uint8, 129*mib)
	f.Is(err, troupe.ErrResourceExhausted, "134217728")

	const secret = "sixteen-bytes-or-more"
	worker, err := cluster.Serve(t.Context(), enginetest.New(t).Engine, cluster.WorkerConfig{Listen: "127.0.0.1", Secret: secret})
	f.OK(err)
	_, err = cluster.Connect(t.Context(), f.Engine, cluster.Description{Jobs: map[string][]string{"worker": {worker.Addr()}}}, cluster.ClientConfig{Secret: secret})
	f.OK(err)
	remote := f.Stream(t.Context()).On("/job:worker/task:0/device:CPU:0")
	f.Fails(filled(remote, ops.Scalar(remote, float32(1)), 65), troupe.ErrResourceExhausted, "limit of 67108864")

	s := f.Stream(t.Context())
	one := ops.Scalar(s, float32(1))
	for range 40 {
		f.OK(filled(s, one, 8).Wait(t.Context()))
	}
	var kept []ops.Handle
	for err = nil; err == nil && len(kept) < 20; {
		kept = append(kept, filled(s, one, 8))
		err = kept[len(kept)-1].Wait(t.Context())
	}
	heap := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	if metrics.Read(heap); !errors.Is(err, troupe.ErrResourceExhausted) || len(kept) < 10 || heap[0].Value.Uint64() > 128*mib {
		t.Errorf("tensor %d has the error %v, and the heap %d bytes", len(kept), err, heap[0].Value.Uint64())
	}
	f.Holds(ops.Sum(s, kept[0]), "2.097152e+06")
}
