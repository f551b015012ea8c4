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

// keepShadow has the race detector clear its shadow of a buffer of up to 16 MiB in place. By
// default it maps a new one, whose page faults take half the time of a test with large buffers.
const keepShadow = "clear_shadow_mmap_threshold=16777216"

// ChildRace is for the environment of a process that a test starts. It also spares
// that process the race detector's second of waiting at exit.
const ChildRace = "GORACE=atexit_sleep_ms=0 " + keepShadow

// Quick says that the race detector is on, and TROUPE_TEST_FULL is not set. Such a run
// has fewer repeats and smaller inputs.
func Quick() bool { return Race && os.Getenv("TROUPE_TEST_FULL") == "" }

// Size returns full, or quick if the run is Quick.
func Size[T any](full, quick T) T {
	if Quick() {
		return quick
	}
	return full
}

// NotQuick leaves a test out of a Quick run. It is for one that costs seconds, and
// shows the race detector nothing that others do not.
func NotQuick(t testing.TB) {
	t.Helper()
	if Quick() {
		t.Skip("this test runs without -race, or with TROUPE_TEST_FULL=1")
	}
}

// Slow leaves a test out of a Quick run, unless CI is set. It is for one that takes more than
// about half a second there, since a user's first run has five minutes, most of them to build.
func Slow(t testing.TB) {
	t.Helper()
	if Quick() && os.Getenv("CI") == "" {
		t.Skip("this test runs without -race, or with CI=true or TROUPE_TEST_FULL=1")
	}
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
