package optim_test

import (
	"testing"

	"go.uber.org/goleak"

	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.Cleanup(testenv.Exit)) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
