package launch

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.Cleanup(testenv.Exit)) }

func TestALineStaysWholeUnlessItsEndIsLate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		file, err := os.Create(filepath.Join(t.TempDir(), "log"))
		if err != nil {
			t.Fatal(err)
		}
		defer file.Close()
		out, errOut := screensOf(file, file, nil)
		a, b := &relay{source: &source{out, file, "a: "}}, &relay{source: &source{errOut, file, "b: "}}
		for _, pause := range []time.Duration{holdLimit - 1, holdLimit + 1} {
			a.take([]byte("one "), false)
			time.Sleep(pause)
			b.take([]byte("\nother\r\n"), false)
			a.take([]byte("two\n"), false)
		}
		const want = "b: \nb: other\r\na: one two\n" + "a: one \nb: \nb: other\r\na: two\n"
		if got, err := os.ReadFile(file.Name()); string(got) != want {
			t.Errorf("got %q and the error %v, want %q", got, err, want)
		}
	})
}

func TestThePauseDoublesUntilAProcessLasts(t *testing.T) {
	var got []int64
	var pause time.Duration
	for _, lived := range append(make([]time.Duration, 9), time.Minute) {
		pause = nextPause(pause, lived)
		got = append(got, pause.Milliseconds())
	}
	if want := []int64{100, 200, 400, 800, 1600, 3200, 6400, 10000, 10000, 100}; !slices.Equal(got, want) {
		t.Errorf("got the pauses %v, want %v", got, want)
	}
}

func TestAnInterruptThatComesTwiceAtOnceDoesNotKill(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &supervisor{stopping: stopping{stopBegun: make(chan struct{})}}
		for i, after := range []time.Duration{0, echoLimit - 1, 1} {
			time.Sleep(after)
			if s.receive(os.Interrupt); !s.stopped || s.killed != (i == 2) {
				t.Errorf("after interrupt %d, stopped is %v and killed is %v", i+1, s.stopped, s.killed)
			}
		}
	})
}
