//go:build amd64 || cgo

// The backend makes a test binary dynamically linked. Leaving it out of a cross
// build lets an emulator run the rest of the suite with no C library.

package conformance

import (
	"errors"
	"testing"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/devices/openblas"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

func TestOpenBLASDevice(t *testing.T) {
	testenv.Slow(t)
	e := newEngine(t)
	err := e.AddBackend(openblas.Backend{})
	if errors.Is(err, troupe.ErrUnavailable) {
		testenv.Missing(t, "OpenBLAS")
	}
	check(t, err)
	Run(t, e.Stream(t.Context()), Device{Name: "OPENBLAS:0", Sparse: testenv.Quick()})
}
