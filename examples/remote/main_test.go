package main

import (
	"os"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

func TestMain(m *testing.M) {
	if os.Getenv(secretVariable) != "" {
		main()
		return
	}
	goleak.VerifyTestMain(m, goleak.Cleanup(testenv.Exit))
}

func TestBothWorkersEndWithTheMean(t *testing.T) {
	t.Setenv("GORACE", "atexit_sleep_ms=0") // for the workers
	var out strings.Builder
	if err := drive(t.Context(), &out); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"task:0/device:CPU:0: float32 23", "task:1/device:CPU:0: float32 18", "task:0/device:CPU:0: float32 20.5", "task:1/device:CPU:0: float32 20.5"} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("the output lacks %q:\n%s", want, &out)
		}
	}
}
