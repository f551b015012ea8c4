package opcore

import (
	"testing"

	"go.uber.org/goleak"

	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.Cleanup(testenv.Exit)) }

func TestEveryKindHasARowOfItsOwn(t *testing.T) {
	seen := map[string]bool{"": true}
	for k := range kindCount {
		if seen[k.String()] {
			t.Errorf("kind %d has no row, or has the name of another: %q", k, k)
		}
		if seen[k.String()] = true; k.WritesVariables() && k.VariableInputs(2) == 0 {
			t.Errorf("%v writes variables, but takes none", k)
		}
	}
}
