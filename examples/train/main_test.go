package main

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/examples/internal/idx"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

// With asTrain set, the test binary is the train command.
const asTrain = "TRAIN_TEST_AS_COMMAND"

func TestMain(m *testing.M) {
	if os.Getenv(asTrain) != "" {
		main()
		return
	}
	goleak.VerifyTestMain(m, goleak.Cleanup(testenv.Exit))
}

func attempt(ctx context.Context, out io.Writer, args ...string) error {
	set, err := parse(args, io.Discard)
	if err != nil {
		return err
	}
	return run(ctx, out, set)
}

func output(t *testing.T, args ...string) string {
	t.Helper()
	var out strings.Builder
	if err := attempt(t.Context(), &out, args...); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

var ending = regexp.MustCompile(`(?m)seconds_per_epoch \d+\.\d{3}\ntest_accuracy (\S+)\nweights_sha256 ([0-9a-f]{64})\n\z`)

func results(t *testing.T, out string) (accuracy float64, weights string) {
	t.Helper()
	match := ending.FindStringSubmatch(out)
	if match == nil {
		t.Fatalf("the output does not end with the results:\n%s", out)
	}
	accuracy, err := strconv.ParseFloat(match[1], 64)
	if err != nil {
		t.Fatal(err)
	}
	return accuracy, match[2]
}

// dataSet writes so many images of one size, each with a bright pixel whose
// place is its label, and returns their directory.
func dataSet(t *testing.T, count, width, labels int) string {
	dir := t.TempDir()
	images := []byte{0, 0, 8, 3, 0, 0, 0, byte(count), 0, 0, 0, byte(width), 0, 0, 0, byte(width)}
	answers := []byte{0, 0, 8, 1, 0, 0, 0, byte(count)}
	for i := range count {
		image := make([]byte, width*width)
		image[i%labels] = 255
		images, answers = append(images, image...), append(answers, byte(i%labels))
	}
	for _, part := range []string{"train", "t10k"} {
		if err := errors.Join(
			os.WriteFile(filepath.Join(dir, part+"-images-idx3-ubyte"), images, 0o600),
			os.WriteFile(filepath.Join(dir, part+"-labels-idx1-ubyte"), answers, 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

// small returns the arguments of a run with 4 steps an epoch.
func small(t *testing.T, more ...string) []string {
	return append([]string{"-data", dataSet(t, 42, side, classes), "-batch", "10"}, more...)
}

func TestItLearnsTheGeneratedProblem(t *testing.T) {
	testenv.Slow(t)
	out := output(t, "-epochs", "1")
	if accuracy, _ := results(t, out); accuracy < 0.95 || !strings.Contains(out, "generated") || strings.Contains(out, "\r") {
		t.Errorf("got %q", out)
	}
}

func TestAStepReadsEveryVariableBeforeItUpdatesAny(t *testing.T) {
	eng, err := troupe.New()
	if err != nil {
		t.Fatal(err)
	}
	defer eng.Close()
	data, err := load(dataSet(t, 42, side, classes), idx.Train)
	if err != nil {
		t.Fatal(err)
	}
	step, err := newModel(eng.Stream(t.Context())).compile(data, 10, 0.9)
	if err != nil {
		t.Fatal(err)
	}
	var uses []string
	for _, n := range step.Nodes() {
		if op := n.Op(); op != nil && op.Def().Stateful {
			uses = append(uses, op.Name())
		}
	}
	if got, want := slices.Compact(uses), []string{"ReadVariable", "troupe.AssignAll"}; !slices.Equal(got, want) {
		t.Errorf("got runs of %q, want %q: each further run adds a program", got, want)
	}
}

func TestTheWeightsDependOnlyOnTheSettings(t *testing.T) {
	testenv.Slow(t)
	args := small(t, "-epochs", testenv.Size("2", "1"), "-replicas", "3")
	_, first := results(t, output(t, args...))
	_, again := results(t, output(t, args...))
	_, other := results(t, output(t, append(args, "-seed", "2")...))
	if first != again || first == other {
		t.Errorf("two runs gave %s and %s, and another seed %s", first, again, other)
	}
}

func TestAnyNumberOfReplicasHasTheSameLoss(t *testing.T) {
	testenv.Slow(t)
	epochs := testenv.Size("2", "1")
	loss := regexp.MustCompile("epoch " + epochs + `/\d loss \d\.\d\d`)
	want := loss.FindString(output(t, small(t, "-epochs", epochs, "-replicas", "1")...))
	for _, replicas := range []string{"3", "11"} { // with 11, one has no image
		if got := loss.FindString(output(t, small(t, "-epochs", epochs, "-replicas", replicas)...)); got != want || got == "" {
			t.Errorf("%s replicas gave %q, and one gave %q", replicas, got, want)
		}
	}
}

func TestAResumedRunEndsLikeAnUnbrokenOne(t *testing.T) {
	testenv.Slow(t)
	_, want := results(t, output(t, small(t, "-epochs", "3")...))
	args := small(t, "-checkpoint", t.TempDir(), "-epochs", "3")
	output(t, append(args, "-epochs", "1")...)
	for _, resumed := range []string{"resuming at step 4\n", "resuming at step 12\n"} {
		out := output(t, args...)
		if _, got := results(t, out); got != want || !strings.HasPrefix(out, resumed) {
			t.Errorf("got %q, want %q and %s", out, resumed, want)
		}
	}
	for flag, text := range map[string]string{"-rate=0.1": "-rate 0.1", "-decay": "-decay", "-epochs=2": "ends at step 8"} {
		if err := attempt(t.Context(), io.Discard, append(args, flag)...); err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("resuming with %s: %v", flag, err)
		}
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for text, args := range map[string][]string{
		"-epochs is 0":           {"-epochs=0"},
		"-batch is -1":           {"-batch=-1"},
		"-rate is NaN":           {"-rate=NaN"},
		"-momentum is 1":         {"-momentum=1"},
		"needs -checkpoint":      {"-save-every=5"},
		`argument "extra"`:       {"extra"},
		"only 42 images":         small(t, "-batch=43"),
		"lower -rate":            small(t, "-rate=1e30"),
		"the shape [42 5 5]":     {"-data", dataSet(t, 42, 5, classes)},
		"network has 10 classes": {"-data", dataSet(t, 42, side, 11)},
	} {
		if err := attempt(t.Context(), io.Discard, args...); err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("%q: got the error %v, want one that says %q", args, err, text)
		}
	}
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	for _, c := range []struct{ got, want error }{
		{attempt(t.Context(), io.Discard, "-replicas=0"), troupe.ErrInvalidArgument},
		{attempt(t.Context(), io.Discard, "-data", t.TempDir()), fs.ErrNotExist},
		{attempt(cancelled, io.Discard, small(t)...), context.Canceled},
	} {
		if !errors.Is(c.got, c.want) {
			t.Errorf("got the error %v, want %v", c.got, c.want)
		}
	}
}

func TestATerminalGetsABarThatTheEpochsLineReplaces(t *testing.T) {
	var out strings.Builder
	p := newProgress(&out, 2, 10)
	p.terminal = true
	p.start(0)
	p.reach(5, 10)
	p.reach(10, 5)
	if !regexp.MustCompile(`^\repoch 1/2 loss 2.0000 \[={15} {15}\]\r {54}\repoch 1/2 loss 1.5000 seconds \S+\n$`).MatchString(out.String()) {
		t.Errorf("got %q", out.String())
	}
}
