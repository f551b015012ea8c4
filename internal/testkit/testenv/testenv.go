// Package testenv tells tests how they were built, how much to try, and what to
// do when the machine lacks something.
package testenv

import (
	"flag"
	"os"
	"runtime"
	"strconv"
	"testing"
)

// RaceFlag has the go command build as this test was built, so that it finds
// every dependency in the build cache.
var RaceFlag = "-race=" + strconv.FormatBool(Race)

// Quick says that the race detector is on, and TROUPE_TEST_FULL is not set. Such a run
// has every test, with fewer repeats and smaller inputs.
func Quick() bool { return Race && os.Getenv("TROUPE_TEST_FULL") == "" }

// Size returns full, or quick if the run is Quick.
func Size[T any](full, quick T) T {
	if Quick() {
		return quick
	}
	return full
}

// Overlap lets so many parallel tests run at once, unless -parallel is given or there are
// more cores than that. It is for the TestMain of a package whose parallel tests mostly wait.
func Overlap(tests int) {
	if err := flag.Set("test.parallel", strconv.Itoa(max(tests, runtime.GOMAXPROCS(0)))); err != nil {
		panic(err)
	}
}

// Missing skips a test that needs an outside program or data set, saying what
// to install. CI installs them all, so there it fails the test.
func Missing(t testing.TB, install string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf("CI must run this test: install %s", install)
	}
	t.Skipf("to run this test, install %s", install)
}
