package checkpoint

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"unicode/utf8"

	"golang.org/x/sync/errgroup"

	"github.com/troupe-engine/troupe/internal/errs"
)

const (
	fileSuffix  = ".safetensors"
	indexSuffix = ".index.json" // after fileSuffix

	maxShards     = 1 << 16
	shardsAtATime = 8
)

// An index gives the file, or shard, of each tensor. It is Hugging Face's "weight_map".
type index map[string]string

func parseIndex(text []byte) (index, error) {
	if text = withoutBOM(text); !utf8.Valid(text) {
		return nil, errors.New("the text is not UTF-8")
	}
	var x index
	err := eachField(text, func(key string, value json.RawMessage) error {
		if key != "weight_map" {
			return nil
		}
		x = index{}
		return eachField(value, x.add)
	})
	if err == nil && len(x) == 0 {
		err = errors.New(`it has no "weight_map" with a tensor in it`)
	}
	return x, err
}

func (x index) add(name string, value json.RawMessage) error {
	var shard string
	if json.Unmarshal(value, &shard) != nil {
		return fmt.Errorf("the shard of %.200q is not a string", name)
	}
	// The same rule on every system and store: nothing may read as a drive, a URL or a parent.
	local := strings.TrimPrefix(shard, "./")
	if !fs.ValidPath(local) || local == "." || strings.ContainsAny(local, "\\:\x00") || !filepath.IsLocal(local) {
		return fmt.Errorf("the shard %.200q is not a path inside the index's folder", shard)
	}
	x[name] = local
	return nil
}

// openIndex reads the index that is at this place, and the headers of its shards.
func (at place) openIndex(ctx context.Context, from Object) (*contents, error) {
	if from.Size() > maxHeader {
		return nil, damaged("it is JSON of %d bytes, past an index's limit of %d", from.Size(), maxHeader)
	}
	text := make([]byte, from.Size())
	if err := readFull(ctx, from, text, 0); err != nil {
		return nil, err
	}
	x, err := parseIndex(text)
	if err != nil {
		return nil, damaged("it is JSON, and neither safetensors nor an index of shards: %v", err)
	}
	shards := slices.Compact(slices.Sorted(maps.Values(x)))
	if len(shards) > maxShards {
		return nil, errs.Invalid("the index has %d shards, past the limit of %d", len(shards), maxShards)
	}
	c := &contents{tensors: map[string]located{}, metadata: map[string]string{}}
	if c.files, err = at.openShards(ctx, shards); err == nil {
		err = cmp.Or(c.locate(x), c.findStep())
	}
	if err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

// openShards returns the files that it has opened even with an error, and nil for the rest.
func (at place) openShards(ctx context.Context, shards []string) ([]*openedFile, error) {
	files := make([]*openedFile, len(shards))
	failures := make([]error, len(shards)) // the first by name, so that every process reports the same
	var opening errgroup.Group
	opening.SetLimit(shardsAtATime)
	var failed atomic.Bool
	for i := 0; i < len(shards) && !failed.Load(); i++ {
		opening.Go(func() error {
			if files[i], failures[i] = at.beside(shards[i]).openOne(ctx); failures[i] == nil {
				files[i].shard = shards[i]
			} else {
				(&openedFile{shard: shards[i]}).explain(&failures[i])
				failed.Store(true)
			}
			return nil
		})
	}
	_ = opening.Wait()
	return files, cmp.Or(failures...)
}

// locate takes every tensor of every shard, as transformers does, and lets the
// index choose among those of one name.
func (c *contents) locate(x index) error {
	for _, f := range slices.Backward(c.files) {
		maps.Copy(c.metadata, f.metadata)
		for i, e := range f.entries {
			shard, listed := x[e.name]
			if other, twice := c.tensors[e.name]; twice && !listed {
				return damaged("tensor %.200q is in the shards %q and %q, and not in the index", e.name, f.shard, other.file.shard)
			}
			if !listed || shard == f.shard {
				c.tensors[e.name] = located{&f.entries[i], f}
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(x)) {
		if _, ok := c.tensors[name]; !ok {
			return damaged("tensor %.200q is not in the shard %q, where the index puts it", name, x[name])
		}
	}
	return nil
}

// findStep takes the step of the shards that Troupe wrote, which must agree.
func (c *contents) findStep() error {
	var first *openedFile
	for _, f := range c.files {
		if !f.sealed {
			continue
		}
		if first = cmp.Or(first, f); f.step != first.step {
			return damaged("the shard %q holds step %d, but %q holds step %d", first.shard, first.step, f.shard, f.step)
		}
		c.step = f.step
	}
	return nil
}
