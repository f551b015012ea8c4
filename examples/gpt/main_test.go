package main

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/checkpoint"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
	"github.com/troupe-engine/troupe/tensor"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.Cleanup(testenv.Exit)) }

func attempt(ctx context.Context, out io.Writer, args ...string) error {
	set, err := parse(args, io.Discard)
	if err != nil {
		return err
	}
	return run(ctx, out, set)
}

var report = regexp.MustCompile(`(?s)^parameters \d+\nms_per_step \d+\.\d\nlosses((?: \d+\.\d{5})+)\n(.*)`)

// results returns the losses of a run, and what it printed after them.
func results(t *testing.T, args ...string) (losses []float64, rest string) {
	t.Helper()
	var out strings.Builder
	if err := attempt(t.Context(), &out, args...); err != nil {
		t.Fatal(err)
	}
	match := report.FindStringSubmatch(out.String())
	if match == nil {
		t.Fatalf("got the output %q", out.String())
	}
	for _, word := range strings.Fields(match[1]) {
		loss, _ := strconv.ParseFloat(word, 64) // it has matched
		losses = append(losses, loss)
	}
	return losses, match[2]
}

func tiny(more ...string) []string {
	return append(strings.Fields("-steps 3 -batch 3 -context 6 -width 8 -heads 2 -layers 1"), more...)
}

func agree(a, b []float64) bool {
	return slices.EqualFunc(a, b, func(a, b float64) bool { return math.Abs(a-b) <= 1e-4 })
}

func textFile(t *testing.T, content string) string {
	name := filepath.Join(t.TempDir(), "text")
	if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return name
}

func TestItLearnsATextAndGoesOnWithIt(t *testing.T) {
	testenv.Slow(t)
	file := textFile(t, strings.Repeat("ab語d", 20))
	losses, rest := results(t, tiny("-text", file, "-steps", "40", "-rate", "0.05", "-sample", "6")...)
	if losses[0] < 1 || losses[39] > 0.05 || rest != "語dab語d\n" {
		t.Errorf("the loss went from %v to %v, and the sample is %q", losses[0], losses[39], rest)
	}
}

func TestATextIsTheSameHoweverItWasSaved(t *testing.T) {
	for _, saved := range []string{"é\na", "\ufeffé\r\na", "\xff\xfe\xe9\x00\r\x00\n\x00a\x00"} {
		if got, err := readText(&settings{text: textFile(t, saved)}); err != nil || string(got) != "é\na" {
			t.Errorf("%q gave %q and the error %v", saved, got, err)
		}
	}
}

func TestTheLossesDependOnTheSeedAndNotOnTheReplicas(t *testing.T) {
	testenv.Slow(t)
	want, _ := results(t, tiny("-replicas", "1")...)
	if got, _ := results(t, tiny("-replicas", "4")...); !agree(got, want) { // one has no passage
		t.Errorf("four replicas gave %v, and one gave %v", got, want)
	}
	if other, _ := results(t, tiny("-seed", "1")...); agree(other, want) {
		t.Errorf("another seed also gave %v", other)
	}
}

// startFile writes a model of two layers whose weights and batches follow a formula.
func startFile(t *testing.T, edit func(*checkpoint.Checkpoint)) string {
	const vocabulary, length, width = 5, 4, 4
	shapes := map[string][]int{"tokens.weight": {vocabulary, width}, "positions.weight": {length, width}}
	layer := func(name string, shape ...int) { shapes[name+".weight"], shapes[name+".bias"] = shape, shape[:1] }
	layer("ln", width)
	layer("head", vocabulary, width)
	for _, block := range []string{"blocks.0.", "blocks.1."} {
		layer(block+"ln1", width)
		layer(block+"qkv", 3*width, width)
		layer(block+"proj", width, width)
		layer(block+"ln2", width)
		layer(block+"up", 4*width, width)
		layer(block+"down", width, 4*width)
	}
	c := &checkpoint.Checkpoint{Tensors: map[string]*tensor.Tensor{}, Metadata: map[string]string{
		"heads": "2", "layers": "2", "rate": "0.02", "beta1": "0.9", "beta2": "0.95", "epsilon": "1e-08", "decay": "0.1", "clip": "1.0",
	}}
	for name, shape := range shapes {
		data := make([]float32, shape[0]*slices.Concat(shape, []int{1})[1])
		for i := range data {
			data[i] = float32(math.Sin(float64(i*i+len(name))) / 2)
		}
		c.Tensors[name], _ = tensor.New(data, shape...)
	}
	ids := make([]int32, 5*3*(length+1))
	for i := range ids {
		ids[i] = int32(i * i / 7 % vocabulary)
	}
	c.Tensors["batches"], _ = tensor.New(ids, 5, 3, length+1)
	edit(c)
	name := filepath.Join(t.TempDir(), "start.safetensors")
	if err := checkpoint.Save(t.Context(), name, c); err != nil {
		t.Fatal(err)
	}
	return name
}

func TestItGetsPyTorchsLosses(t *testing.T) {
	testenv.Slow(t)
	want := []float64{1.57784, 1.67380, 1.50283, 1.65225, 1.47200} // from PyTorch 2.10, on the same weights and batches
	file := startFile(t, func(*checkpoint.Checkpoint) {})
	for _, replicas := range []string{"1", "2"} {
		if got, _ := results(t, "-from", file, "-replicas", replicas); !agree(got, want) {
			t.Errorf("%s replicas gave %v, want %v", replicas, got, want)
		}
	}
}

func TestMistakesAreNamed(t *testing.T) {
	from := func(edit func(*checkpoint.Checkpoint)) []string { return []string{"-from", startFile(t, edit)} }
	without := func(name string) []string {
		return from(func(c *checkpoint.Checkpoint) {
			delete(c.Tensors, name)
			delete(c.Metadata, name)
		})
	}
	for text, args := range map[string][]string{
		"steps is 0":                    {"-steps=0"},
		"3 heads do not divide":         {"-heads=3"},
		"rate is NaN":                   {"-rate=NaN"},
		`argument "extra"`:              {"extra"},
		"-width does not go with -from": {"-from=x", "-width=8"},
		"the text has 6 characters":     tiny("-text", textFile(t, "abcdé語")),
		"line 2 is not UTF-8":           tiny("-text", textFile(t, "a long line\ncaf\xe9 noir")),
		"step 2: ":                      tiny("-rate=1e29"),
		`a tensor "batches"`:            without("batches"),
		`a matrix "tokens.weight"`:      without("tokens.weight"),
		`"blocks.1.up.bias"`:            without("blocks.1.up.bias"),
		`a number for "clip"`:           without("clip"),
		`tensor "blocks.1.down.bias"`:   from(func(c *checkpoint.Checkpoint) { c.Metadata["layers"] = "1" }),
		"heads is 0":                    from(func(c *checkpoint.Checkpoint) { c.Metadata["heads"] = "0" }),
		"out of range": from(func(c *checkpoint.Checkpoint) {
			c.Tensors["batches"], _ = tensor.New([]int32{0, 5, 0, 0, 0}, 1, 1, 5)
		}),
	} {
		if err := attempt(t.Context(), io.Discard, args...); err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("%q: got the error %v, want one that says %q", args, err, text)
		}
	}
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	for _, c := range []struct{ got, want error }{
		{attempt(t.Context(), io.Discard, "-replicas=0"), troupe.ErrInvalidArgument},
		{attempt(t.Context(), io.Discard, "-text", filepath.Join(t.TempDir(), "none")), fs.ErrNotExist},
		{attempt(t.Context(), io.Discard, "-from", textFile(t, "not a model")), checkpoint.ErrDamaged},
		{attempt(cancelled, io.Discard, tiny()...), context.Canceled},
	} {
		if !errors.Is(c.got, c.want) {
			t.Errorf("got the error %v, want %v", c.got, c.want)
		}
	}
}
