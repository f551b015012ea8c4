package checkpoint

import (
	"context"
	"slices"

	"github.com/troupe-engine/troupe/checkpoint/internal/cloud"
	"github.com/troupe-engine/troupe/tensor"
)

// download reads all the elements straight into their tensors.
func (h *header) download(ctx context.Context, from cloud.Downloader, into map[string]*tensor.Tensor) (err error) {
	var file scatter
	for _, e := range h.inFileOrder() {
		if into[e.name], err = e.allocate(e.Shape); err != nil {
			return err
		}
		if data := e.stored(memoryOf(into[e.name])); len(data) > 0 {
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
