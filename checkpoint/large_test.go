//go:build !race

// The race detector would take gigabytes of its own to watch this.

package checkpoint_test

import (
	"testing"

	"github.com/troupe-engine/troupe/internal/testkit/storetest"
)

func TestSaving2GiBTakesLittleMemory(t *testing.T) {
	storetest.SavesInLittleMemory(t, tempFile(t), 8, storetest.Allocated)
}
