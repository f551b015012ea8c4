package idx_test

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/troupe-engine/troupe/examples/internal/idx"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.Cleanup(testenv.Exit)) }

const imagesName = "train-images-idx3-ubyte"

func encode(elements string, shape ...uint32) []byte {
	file := []byte{0, 0, 8, byte(len(shape))}
	for _, n := range shape {
		file = binary.BigEndian.AppendUint32(file, n)
	}
	return append(file, elements...)
}

func twoImages() []byte { return encode("\x00\x01\x02\x03\x04\xff", 2, 1, 3) }

func zipped(content []byte) []byte {
	var file bytes.Buffer
	z := gzip.NewWriter(&file)
	z.Write(content)
	z.Close()
	return file.Bytes()
}

func dirWith(t *testing.T, name string, content []byte) string {
	t.Helper()
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, name), content, 0o600); err != nil {
		t.Fatal(err)
	}
	return dir
}

func wantError(t *testing.T, dir, text string) error {
	t.Helper()
	images, err := idx.Images(dir, idx.Train)
	if err == nil || !strings.Contains(err.Error(), text) || !strings.Contains(err.Error(), strings.TrimSuffix(strconv.Quote(dir), `"`)) {
		t.Errorf("got %v and error %v, want an error with the path and %q", images, err, text)
	}
	return err
}

func TestContentDecidesWhetherAFileIsGzipped(t *testing.T) {
	for _, name := range []string{imagesName, imagesName + ".gz", "train-images.idx3-ubyte"} {
		for _, content := range [][]byte{twoImages(), zipped(twoImages())} {
			images, err := idx.Images(dirWith(t, name, content), idx.Train)
			if want := "uint8[2 1 3] [[[0 1 2]] [[3 4 255]]]"; err != nil || images.String() != want {
				t.Errorf("%s: got %v and error %v, want %s", name, images, err, want)
			}
		}
	}
}

func TestADirectoryNamedLikeTheFileIsPassedOver(t *testing.T) {
	dir := dirWith(t, "t10k-labels-idx1-ubyte.gz", zipped(encode("\x09\x00", 2)))
	if err := os.Mkdir(filepath.Join(dir, "t10k-labels-idx1-ubyte"), 0o700); err != nil {
		t.Fatal(err)
	}
	if labels, err := idx.Labels(dir, idx.Test); err != nil || labels.String() != "uint8[2] [9 0]" {
		t.Errorf("got %v and error %v", labels, err)
	}
}

func TestWhatIsMissingIsNamed(t *testing.T) {
	dir := dirWith(t, "other", nil)
	for _, err := range []error{wantError(t, dir, "neither "+imagesName), wantError(t, filepath.Join(dir, "absent"), "absent")} {
		if !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%v is not fs.ErrNotExist", err)
		}
	}
	wantError(t, filepath.Join(dir, "other"), "give the directory")
}

func TestAFileCutAnywhereSaysSo(t *testing.T) {
	for first, whole := range map[int][]byte{1: twoImages(), 2: zipped(twoImages())} {
		for n := first; n < len(whole); n++ {
			wantError(t, dirWith(t, imagesName, whole[:n]), "cut short")
		}
	}
}

func TestAForeignFileIsNamed(t *testing.T) {
	badChecksum := zipped(twoImages())
	badChecksum[len(badChecksum)-5] ^= 1
	for _, c := range []struct {
		content []byte
		text    string
	}{
		{nil, "is empty"},
		{zipped(nil), "is empty"},
		{[]byte("<!DOCTYPE html>"), `not an IDX file: it starts with "<!DO"`},
		{zipped([]byte("label,pixel1")), `not an IDX file: it starts with "labe"`},
		{[]byte("\n"), `not an IDX file: it starts with "\n"`},
		{make([]byte, 100), "not an IDX file"},
		{[]byte{0, 0, 8, 200}, "not an IDX file"},
		{[]byte{0, 0, 0x0d, 3}, "float32 elements"},
		{encode("\x01\x02", 2), "does not hold images: its shape is [2]"},
		{encode("", 0, 28, 28), "holds no images"},
		{encode("", 1<<31-1, 1<<31-1, 1<<31-1), "past the limit"},
		{encode("", 1<<20, 1<<10, 2), "past the limit"},
		{encode("abc", 60000, 28, 28), "needs 47040000 bytes, and it has 3"},
		{append(twoImages(), 0), "goes on past"},
		{badChecksum, "damaged"},
		{[]byte("\x1f\x8b is not deflated"), "damaged"},
	} {
		wantError(t, dirWith(t, imagesName, c.content), c.text)
	}
}
