package conformance

import (
	"crypto/rand"
	"fmt"
	"testing"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/cluster"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

// newClient returns an engine that is connected to two workers.
func newClient(t *testing.T) *troupe.Engine {
	secret, e := rand.Text(), newEngine(t)
	var addrs []string
	for range 2 {
		served := newEngine(t)
		addLogging(t, served)
		w, err := cluster.Serve(t.Context(), served, cluster.WorkerConfig{Listen: "127.0.0.1", Secret: secret})
		check(t, err)
		addrs = append(addrs, w.Addr())
	}
	_, err := cluster.Connect(t.Context(), e, cluster.Description{Jobs: map[string][]string{"w": addrs}}, cluster.ClientConfig{Secret: secret})
	check(t, err)
	return e
}

func onWorker(task int, device string) Device {
	return Device{Name: fmt.Sprintf("/job:w/replica:0/task:%d/device:%s", task, device)}
}

func runRemotely(t *testing.T, e *troupe.Engine, dev Device) {
	dev.Sparse = dev.Sparse || testenv.Race
	dev.FewTypes = testenv.Quick()
	Run(t, e.Stream(t.Context()), dev)
}

func TestRemoteDevice(t *testing.T) {
	testenv.Slow(t)
	runRemotely(t, newClient(t), onWorker(1, "CPU:1"))
}

func TestParallelDeviceOverTwoWorkers(t *testing.T) {
	testenv.Slow(t)
	e := newClient(t)
	runRemotely(t, e, parallel(t, e, onWorker(0, "CPU:0"), onWorker(1, "CPU:0")))
}

func TestNestedDeviceOfLocalAndRemoteReplicas(t *testing.T) {
	testenv.Slow(t)
	e := newClient(t)
	dev := parallel(t, e, cpu1, parallel(t, e, onWorker(0, "LOG:0"), cpu2))
	dev.Sparse = true
	runRemotely(t, e, dev)
}
