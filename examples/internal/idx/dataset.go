package idx

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/troupe-engine/troupe/tensor"
)

// A Part is one half of a data set, by the prefix of its files' names.
type Part string

// The parts of MNIST and Fashion-MNIST.
const (
	Train Part = "train"
	Test  Part = "t10k"
)

// Images returns the pixels of a part in dir, as uint8[images rows columns].
func Images(dir string, part Part) (*tensor.Tensor, error) { return load(dir, part, "images", 3) }

// Labels returns the classes of a part in dir, as uint8[images].
func Labels(dir string, part Part) (*tensor.Tensor, error) { return load(dir, part, "labels", 1) }

func load(dir string, part Part, content string, rank int) (*tensor.Tensor, error) {
	if info, err := os.Stat(dir); err != nil {
		return nil, describe(dir, err)
	} else if !info.IsDir() {
		return nil, fmt.Errorf("%q is a file: give the directory that holds the data set", dir)
	}
	usual := fmt.Sprintf("%s-%s-idx%d-ubyte", part, content, rank)
	dotted := fmt.Sprintf("%s-%s.idx%d-ubyte", part, content, rank) // MNIST's name inside its archives
	for _, name := range []string{usual, usual + ".gz", dotted, dotted + ".gz"} {
		path := filepath.Join(dir, name)
		// Some archivers unpack into a directory that is named after the file.
		if info, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) || err == nil && info.IsDir() {
			continue
		}
		t, err := ReadFile(path)
		switch {
		case err != nil:
			return nil, err
		case t.Rank() != rank:
			return nil, fmt.Errorf("%q does not hold %s: its shape is %v, of rank %d and not %d", path, content, t.Shape(), t.Rank(), rank)
		case t.Len() == 0:
			return nil, fmt.Errorf("%q holds no %s: its shape is %v", path, content, t.Shape())
		}
		return t, nil
	}
	return nil, fmt.Errorf("%q has neither %s nor %s.gz: %w", dir, usual, usual, fs.ErrNotExist)
}
