package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/troupe-engine/troupe/internal/errs"
)

// modelFile is what a folder's checkpoint is called, or with indexSuffix its index.
const modelFile = "model" + fileSuffix

var (
	errDirectory = errs.Invalid("it is a directory, not a file")
	isShardName  = regexp.MustCompile(`-\d+-of-\d+\.safetensors$`).MatchString
)

func (at place) isFolder() bool { return at.name == "" || strings.HasSuffix(at.name, "/") }

func (at place) asFolder() place {
	if !at.isFolder() {
		at.name += "/"
	}
	return at
}

// beside returns the place of a name in the same folder.
func (at place) beside(name string) place {
	folder, _ := path.Split(at.name)
	at.name = folder + name
	return at
}

// findAndOpen is open for a place that may also be a folder. It moves at to the file that it chose.
func (at *place) findAndOpen(ctx context.Context) (*contents, error) {
	notAFile := errs.Invalid("it names no file")
	if !at.isFolder() {
		c, err := at.open(ctx)
		// In an object store, nothing has a folder's name.
		_, onDisk := at.store.(*disk)
		named := strings.HasSuffix(at.name, fileSuffix) || strings.HasSuffix(at.name, indexSuffix)
		if err != errDirectory && (onDisk || named || !errors.Is(err, errs.NotFound)) {
			return c, err
		}
		notAFile = err
	}
	folder := at.asFolder()
	for _, name := range []string{modelFile, modelFile + indexSuffix} { // in the order of transformers
		if c, err := folder.beside(name).open(ctx); !errors.Is(err, errs.NotFound) {
			*at = folder.beside(name)
			return c, err
		}
	}
	name, err := folder.onlyCheckpoint(ctx, notAFile)
	if err != nil {
		return nil, err
	}
	*at = folder.beside(name)
	return at.open(ctx)
}

// onlyCheckpoint names the folder's one index, or else its one file.
func (at place) onlyCheckpoint(ctx context.Context, notAFile error) (string, error) {
	names, err := at.namesInside(ctx)
	if err != nil {
		return "", err
	}
	ending := func(suffix string) []string {
		return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !strings.HasSuffix(name, suffix) })
	}
	indexes, files := ending(fileSuffix+indexSuffix), ending(fileSuffix)
	found := append(indexes, slices.DeleteFunc(slices.Clone(files), isShardName)...)
	switch {
	case len(found) == 1:
		return found[0], nil
	case len(found) > 1:
		return "", errs.Invalid("the folder has no %s, but %d other checkpoints, such as %q and %q: name one", modelFile, len(found), found[0], found[1])
	case len(files) > 0:
		return "", errs.Invalid("the folder has shards such as %q, but no %s", files[0], modelFile+indexSuffix)
	case slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(name, "pytorch_model") }):
		return "", errs.Invalid("the folder has no %s, but pytorch_model files, which torch.save wrote: convert them to safetensors", modelFile)
	}
	return "", fmt.Errorf("%w, and no %s or index is inside", notAFile, modelFile)
}

// namesInside lists a folder's own visible files, as far as its store will tell.
func (at place) namesInside(ctx context.Context) (names []string, err error) {
	switch store := at.store.(type) {
	case *disk: // whose List would walk all the folders below
		entries, failure := os.ReadDir(at.name)
		for _, e := range entries {
			names = append(names, e.Name())
		}
		err = diskError(failure)
	case Lister:
		var all []string
		all, err = store.List(ctx, at.name)
		for _, name := range all {
			names = append(names, strings.TrimPrefix(name, at.name))
		}
	}
	if err != nil && !errors.Is(err, errs.NotFound) && !errors.Is(err, errs.FailedPrecondition) {
		return nil, err
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return strings.HasPrefix(name, ".") || strings.Contains(name, "/") }), nil
}
