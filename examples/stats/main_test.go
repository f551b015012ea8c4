package main

import (
	"compress/gzip"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.Cleanup(testenv.Exit)) }

func output(t *testing.T, dir string, replicas int) string {
	t.Helper()
	var out strings.Builder
	if err := run(t.Context(), &out, dir, replicas); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestFashionMNIST(t *testing.T) {
	const dir = "/usr/share/datasets/fashion-mnist" // where Debian puts it
	if _, err := os.Stat(dir); err != nil {
		testenv.Missing(t, "the Debian package dataset-fashion-mnist")
	}
	if testenv.Quick() {
		checkFirstImages(t, dir)
		return
	}
	// The command itself runs: under the race detector, so many pixels take long.
	command := filepath.Join(t.TempDir(), "stats.exe")
	if out, err := exec.CommandContext(t.Context(), "go", "build", "-buildvcs=false", "-o", command).CombinedOutput(); err != nil {
		t.Fatalf("go build: %v\n%s", err, out)
	}
	for _, replicas := range []string{"1", "3", "8"} {
		got, err := exec.CommandContext(t.Context(), command, "-data", dir, "-replicas", replicas).CombinedOutput()
		if want := "images 60000\nreplicas " + replicas + "\nmean 0.2860\nstd 0.3530\n"; err != nil || string(got) != want {
			t.Errorf("got %q and error %v, want %q", got, err, want)
		}
	}
}

// checkFirstImages spares a quick run from building everything again without the race detector.
func checkFirstImages(t *testing.T, dir string) {
	const name, header, images = "train-images-idx3-ubyte", 16, 200
	file, err := os.Open(filepath.Join(dir, name+".gz"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	unzipped, err := gzip.NewReader(file)
	if err != nil {
		t.Fatal(err)
	}
	data, few := make([]byte, header+images*28*28), t.TempDir()
	_, err = io.ReadFull(unzipped, data)
	binary.BigEndian.PutUint32(data[4:], images)
	if err = errors.Join(err, os.WriteFile(filepath.Join(few, name), data, 0o600)); err != nil {
		t.Fatal(err)
	}
	var sum, squares float64
	for _, grey := range data[header:] {
		sum, squares = sum+float64(grey)/255, squares+float64(grey)*float64(grey)/(255*255)
	}
	n := float64(len(data) - header)
	for _, replicas := range []int{1, 3, 8} {
		want := fmt.Sprintf("images %d\nreplicas %d\nmean %.4f\nstd %.4f\n", images, replicas, sum/n, math.Sqrt(squares/n-sum*sum/(n*n)))
		if got := output(t, few, replicas); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestFewerImagesThanReplicas(t *testing.T) {
	const header = "\x00\x00\x08\x03" + "\x00\x00\x00\x03" + "\x00\x00\x00\x01" + "\x00\x00\x00\x01"
	want := map[string]string{"\x00\x00\xff": "mean 0.3333\nstd 0.4714\n"}
	for grey := 0; grey < 256; grey += testenv.Size(1, 15) {
		want[string([]byte{byte(grey), byte(grey), byte(grey)})] = fmt.Sprintf("mean %.4f\nstd 0.0000\n", float64(grey)/255)
	}
	dir := t.TempDir()
	for pixels, lines := range want {
		if err := os.WriteFile(filepath.Join(dir, "train-images-idx3-ubyte"), []byte(header+pixels), 0o600); err != nil {
			t.Fatal(err)
		}
		if got := output(t, dir, 4); !strings.HasSuffix(got, lines) {
			t.Errorf("pixels %q: got %q, want %q", pixels, got, lines)
		}
	}
}

func TestGeneratedImagesAreAnnounced(t *testing.T) {
	got := output(t, "", 2)
	notice, rest, _ := strings.Cut(got, "\n")
	var mean, std float64
	if _, err := fmt.Sscanf(rest, "images 2000\nreplicas 2\nmean %f\nstd %f\n", &mean, &std); err != nil {
		t.Fatalf("%q: %v", got, err)
	}
	uniformStd := math.Sqrt((256*256-1)/12.0) / 255
	if !strings.Contains(notice, "generated") || math.Abs(mean-0.5) > 1e-3 || math.Abs(std-uniformStd) > 1e-3 {
		t.Errorf("got %q", got)
	}
}

func TestFailuresAreReported(t *testing.T) {
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	for _, c := range []struct{ got, want error }{
		{run(t.Context(), io.Discard, "", 0), troupe.ErrInvalidArgument},
		{run(t.Context(), io.Discard, "", -1), troupe.ErrInvalidArgument},
		{run(t.Context(), io.Discard, "", math.MaxInt), troupe.ErrInvalidArgument},
		{run(t.Context(), io.Discard, t.TempDir(), 2), fs.ErrNotExist},
		{run(cancelled, io.Discard, "", 2), context.Canceled},
	} {
		if !errors.Is(c.got, c.want) {
			t.Errorf("got error %v, want %v", c.got, c.want)
		}
	}
}
