package checkpoint

import (
	"context"
	"errors"
	"fmt"

	"github.com/troupe-engine/troupe/checkpoint/internal/cloud"
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/numeric/dense"
	"github.com/troupe-engine/troupe/tensor"
)

// The contents of a checkpoint are in one file, or in the shards of an index.
type contents struct {
	files    []*openedFile
	tensors  map[string]located
	metadata map[string]string
	step     int
}

// An openedFile is a safetensors file whose header has been read.
type openedFile struct {
	*header
	object Object
	shard  string // as an index names it
}

type located struct {
	*entry
	file *openedFile
}

// explain names the shard in which an error happened.
func (f *openedFile) explain(err *error) {
	switch {
	case *err == nil || f.shard == "":
	case errors.Is(*err, errs.NotFound): // which would say that there is no checkpoint
		*err = damaged("the shard %q is missing (%v)", f.shard, *err)
	default:
		*err = fmt.Errorf("shard %q: %w", f.shard, *err)
	}
}

// maxVersions bounds how often a read starts on an object that keeps being replaced.
const maxVersions = 8

// again repeats a read that a replacement has cut short.
func again(read func() error) error {
	for versions := 1; ; versions++ {
		if err := read(); !errors.Is(err, cloud.ErrReplaced) || versions == maxVersions {
			return err
		}
	}
}

// openOne reads the header of a safetensors file.
func (at place) openOne(ctx context.Context) (*openedFile, error) {
	object, err := at.store.Open(ctx, at.name)
	if err != nil {
		return nil, err
	}
	h, err := readHeader(ctx, object)
	if err != nil {
		object.Close()
		return nil, err
	}
	return &openedFile{header: h, object: object}, nil
}

// open reads the header of a file, or an index and the headers of its shards.
func (at place) open(ctx context.Context) (*contents, error) {
	object, err := at.store.Open(ctx, at.name)
	if err != nil {
		return nil, err
	}
	h, err := readHeader(ctx, object)
	if err == nil {
		return (&openedFile{header: h, object: object}).contents(), nil
	}
	defer object.Close()
	if err != errJSON {
		return nil, err
	}
	return at.openIndex(ctx, object)
}

func (f *openedFile) contents() *contents {
	c := &contents{files: []*openedFile{f}, tensors: map[string]located{}, metadata: f.metadata, step: f.step}
	for i, e := range f.entries {
		c.tensors[e.name] = located{&f.entries[i], f}
	}
	return c
}

func (c *contents) close() (err error) {
	for _, f := range c.files {
		if f != nil {
			err = errors.Join(err, f.object.Close())
		}
	}
	return err
}

func (c *contents) find(name string) (located, error) {
	t, ok := c.tensors[name]
	if !ok {
		return t, errs.New(errs.NotFound, "there is no tensor %q", name)
	}
	return t, nil
}

func (c *contents) readAll(ctx context.Context) (*Checkpoint, error) {
	var size float64 // since a store's sizes may add up to anything
	for _, f := range c.files {
		for _, e := range f.entries {
			if _, err := e.elementType(); err != nil {
				return nil, err
			}
			size += float64(e.size()) * float64(e.growth())
		}
	}
	if size > float64(dense.MaxBytes()) {
		return nil, errs.New(errs.ResourceExhausted, "the tensors take %.0f bytes, past the %d of this machine or container: open the file and read them one by one",
			size, dense.MaxBytes())
	}
	all := &Checkpoint{Step: c.step, Tensors: map[string]*tensor.Tensor{}, Metadata: c.metadata}
	for _, f := range c.files {
		tensors, err := f.readAll(ctx)
		if f.explain(&err); err != nil {
			return nil, err
		}
		for name, t := range tensors {
			if c.tensors[name].file == f {
				all.Tensors[name] = t
			}
		}
	}
	return all, nil
}
