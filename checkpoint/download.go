package checkpoint

import (
	"context"
	"errors"
	"slices"

	"github.com/troupe-engine/troupe/checkpoint/internal/cloud"
	"github.com/troupe-engine/troupe/internal/numeric/dense"
	"github.com/troupe-engine/troupe/tensor"
)

// maxVersions bounds how often a read starts on an object that keeps being replaced.
const maxVersions = 8

// read calls use with the object, and again with its successor if that cuts it short.
func (at place) read(ctx context.Context, use func(Object) error) error {
	once := func() error {
		object, err := at.store.Open(ctx, at.name)
		if err != nil {
			return err
		}
		defer object.Close()
		return use(object)
	}
	for versions := 1; ; versions++ {
		if err := once(); !errors.Is(err, cloud.ErrReplaced) || versions == maxVersions {
			return err
		}
	}
}

// download reads all the elements straight into their tensors.
func (h *header) download(ctx context.Context, from cloud.Downloader, into map[string]*tensor.Tensor) (err error) {
	var file scatter
	for _, e := range h.inFileOrder() {
		if into[e.name], err = e.allocate(); err != nil {
			return err
		}
		if data := (*dense.Tensor)(into[e.name]).Bytes(); len(data) > 0 {
			file = append(file, piece{h.start + e.Offsets[0], data})
		}
	}
	if err := from.Download(ctx, file, h.start); err != nil {
		return err
	}
	for _, e := range h.inFileOrder() {
		if into[e.name], err = h.accept(e, into[e.name]); err != nil {
			return err
		}
	}
	return nil
}

// A scatter is the rest of a file in pieces, with no gaps and none empty.
type scatter []piece

type piece struct {
	offset int64
	data   []byte
}

func (s scatter) WriteAt(p []byte, offset int64) (n int, err error) {
	i, _ := slices.BinarySearchFunc(s, offset, func(e piece, offset int64) int {
		if e.offset+int64(len(e.data)) <= offset {
			return -1
		}
		return 1
	})
	for ; n < len(p); i++ {
		n += copy(s[i].data[offset+int64(n)-s[i].offset:], p[n:])
	}
	return n, nil
}
