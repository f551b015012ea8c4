//go:build race

package kernels

import (
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/troupe-engine/troupe/internal/numeric/elem"
)

// A race fails the process that has it, so each one runs in a child.
func TestRaceDetectorSeesKernelsBuffers(t *testing.T) {
	const variable = "KERNELS_TEST_RACE"
	dst, src := make([]float32, 64), make([]float32, 64)
	reduce := func() { Reduce(elem.Float32, elem.Sum, [][]byte{elem.Bytes(dst)}, [][]byte{elem.Bytes(src)}, 0, 64) }
	writeSrc, readDst := func() { src[63] = 1 }, func() { t.Log(dst[63]) }
	races := map[string][2]func(){
		"writing Reduce's src": {reduce, writeSrc},
		"reading Reduce's dst": {reduce, readDst},
		"writing Add's input":  {func() { runFloats(Add, dst, src, src) }, writeSrc},
		"reading Multiply's C": {func() { multiplySquares(dst, src, src, 8) }, readDst},
	}
	if race, ok := races[os.Getenv(variable)]; ok {
		var both sync.WaitGroup
		both.Go(race[0])
		both.Go(race[1])
		both.Wait()
		return
	}
	for name := range races {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), variable+"="+name, "GORACE=halt_on_error=1")
		if out, err := child.CombinedOutput(); !strings.Contains(string(out), "DATA RACE") {
			t.Errorf("%s went unnoticed (%v):\n%s", name, err, out)
		}
	}
}
