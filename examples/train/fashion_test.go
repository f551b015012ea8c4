//go:build !race

// Under the race detector these epochs would take minutes.

package main

import (
	"os"
	"testing"

	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

func TestTheDefaultsLearnFashionMNIST(t *testing.T) {
	const dir = "/usr/share/datasets/fashion-mnist" // where Debian puts it
	if _, err := os.Stat(dir); err != nil {
		testenv.Missing(t, "the Debian package dataset-fashion-mnist")
	}
	if accuracy, _ := results(t, output(t, "-data", dir)); accuracy < 0.86 {
		t.Errorf("the accuracy is %v, want at least 0.86", accuracy)
	}
}
