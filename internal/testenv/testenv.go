// Package testenv tells tests what to do when the machine lacks something.
package testenv

import (
	"os"
	"strconv"
	"testing"
)

// RaceFlag has the go command build as this test was built, so that it finds
// every dependency in the build cache.
var RaceFlag = "-race=" + strconv.FormatBool(Race)

// Missing skips a test that needs an outside program or data set, saying what
// to install. CI installs them all, so there it fails the test.
func Missing(t testing.TB, install string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf("CI must run this test: install %s", install)
	}
	t.Skipf("to run this test, install %s", install)
}
