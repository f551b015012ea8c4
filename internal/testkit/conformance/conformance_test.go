package conformance

import (
	"log/slog"
	"testing"

	"go.uber.org/goleak"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/devices/logging"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/scheduler"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.Cleanup(testenv.Exit)) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newEngine(t *testing.T) *troupe.Engine {
	e, err := troupe.New(troupe.WithCPUs(3))
	check(t, err)
	t.Cleanup(func() { check(t, e.Close()) })
	return e
}

var cpu0, cpu1, cpu2 = Device{Name: "CPU:0"}, Device{Name: "CPU:1"}, Device{Name: "CPU:2"}

func parallel(t *testing.T, e *troupe.Engine, members ...Device) Device {
	var names []string
	for _, member := range members {
		names = append(names, member.Name)
	}
	name, err := e.Parallel(names...)
	check(t, err)
	return Device{Name: name, Replicas: members}
}

// runLocally is Run for a device that passes ops on to kernels that TestCPU tries in every type.
func runLocally(t *testing.T, d ops.Dispatcher, dev Device) {
	dev.Sparse, dev.FewTypes = testenv.Quick(), testenv.Quick()
	Run(t, d, dev)
}

func TestCPU(t *testing.T) {
	Run(t, newEngine(t).Stream(t.Context()), Device{Name: cpu1.Name, Sparse: testenv.Quick()})
}

func TestParallelDevice(t *testing.T) {
	e := newEngine(t)
	runLocally(t, e.Stream(t.Context(), scheduler.Synchronous()), parallel(t, e, cpu0, cpu1))
}

func TestNestedDevice(t *testing.T) {
	testenv.Slow(t)
	e := newEngine(t)
	runLocally(t, e.Stream(t.Context()), parallel(t, e, cpu2, parallel(t, e, cpu0, cpu1)))
}

func addLogging(t *testing.T, e *troupe.Engine) Device {
	check(t, e.AddDevice("LOG:0", logging.New(slog.New(slog.DiscardHandler))))
	return Device{Name: "LOG:0"}
}

func TestLoggingDevice(t *testing.T) {
	e := newEngine(t)
	runLocally(t, e.Stream(t.Context()), addLogging(t, e))
}

func TestCustomDeviceAsAReplica(t *testing.T) {
	testenv.Slow(t)
	e := newEngine(t)
	runLocally(t, e.Stream(t.Context()), parallel(t, e, cpu0, addLogging(t, e)))
}
