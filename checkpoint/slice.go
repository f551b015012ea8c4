package checkpoint

import (
	"context"
	"slices"

	"github.com/troupe-engine/troupe/checkpoint/internal/cloud"
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/numeric/dense"
	"github.com/troupe-engine/troupe/tensor"
)

// leastRead is the smallest buffer to read an object through, and the smallest gap
// that is worth a read of its own to pass over.
func leastRead(from Object) (buffer, gap int64) {
	if _, remote := from.(cloud.Downloader); remote { // which fetches that much for any read
		return 1 << 20, 1 << 20
	}
	return 64 << 10, 4 << 10
}

// Slice reads the entries from start up to end along one axis of a tensor, such as
// some of its rows or columns. A negative axis counts from the last. Beside the
// result it needs a buffer of at most 16 MiB.
//
// Of a file that Troupe wrote it reads the rest of the tensor too, through that
// buffer, since the checksum covers it all. [Variables.RestoreFile] avoids that.
func (f *File) Slice(ctx context.Context, name string, axis, start, end int) (*tensor.Tensor, error) {
	pieces, err := f.slices(ctx, name, axis, []int{start, end}, true)
	if err != nil {
		return nil, err
	}
	return pieces[0], nil
}

// slices reads, in one pass, the range from each bound to the next. Unless they are
// checked, the caller must see to the checksum.
func (f *File) slices(ctx context.Context, name string, axis int, bounds []int, checked bool) (pieces []*tensor.Tensor, err error) {
	start, end := bounds[0], bounds[len(bounds)-1]
	err = f.read(ctx, name, func(from located) error {
		if axis < -len(from.Shape) || axis >= len(from.Shape) {
			return errs.Invalid("tensor %q has the shape %v, and no axis %d", name, from.Shape, axis)
		}
		if axis = (axis + len(from.Shape)) % len(from.Shape); start < 0 || start > end || end > from.Shape[axis] {
			return errs.Invalid("tensor %q has the shape %v, and no range from %d to %d along axis %d", name, from.Shape, start, end, axis)
		}
		pieces, err = from.slices(ctx, axis, bounds, checked)
		return err
	})
	return pieces, err
}

func (l located) slices(ctx context.Context, axis int, bounds []int, checked bool) (pieces []*tensor.Tensor, err error) {
	if slices.Equal(bounds, []int{0, l.Shape[axis]}) {
		t, err := l.file.readTensor(ctx, l.entry)
		return []*tensor.Tensor{t}, err
	}
	var bands []band
	var size int64
	for i := range len(bounds) - 1 {
		t, err := l.allocate(withLength(l.Shape, axis, bounds[i+1]-bounds[i]))
		if err != nil {
			return nil, err
		}
		pieces, bands = append(pieces, t), append(bands, bandOf(t.DType(), l.Shape, axis, bounds[i], bounds[i+1]))
		size += int64(len(memoryOf(t)))
	}
	if size == 0 {
		return pieces, nil
	}
	least, _ := leastRead(l.file.object)
	growth := int64(l.growth())
	size = min(max(size/4, least), verifyBuffer, l.size()*growth)
	s := scanner{located: l, checked: checked && l.file.sealed, buffer: make([]byte, size-size%growth)}
	err = s.cover(ctx, bandOf(pieces[0].DType(), l.Shape, axis, bounds[0], bounds[len(bounds)-1]), func(data []byte, position int64) {
		for i, b := range bands {
			into := memoryOf(pieces[i])[b.before(position):]
			for run := range b.runs(data, position) {
				into = into[copy(into, run):]
			}
		}
	})
	for i := 0; err == nil && i < len(pieces); i++ {
		pieces[i], err = inNativeOrder(pieces[i])
	}
	return pieces, err
}

func memoryOf(t *tensor.Tensor) []byte { return (*dense.Tensor)(t).Bytes() }

// A scanner reads a tensor through a buffer. Its positions count the bytes that the
// tensor has in memory.
type scanner struct {
	located
	checked bool
	buffer  []byte
	crc     uint32
}

// cover shows visit all of a band, and as little else as is worth while.
func (s *scanner) cover(ctx context.Context, b band, visit func(data []byte, position int64)) error {
	size := s.size() * int64(s.growth())
	_, minGap := leastRead(s.file.object)
	switch gap := b.stride - b.length; {
	case s.checked:
		if err := s.scan(ctx, 0, size, visit); err != nil {
			return err
		}
		return s.file.check(s.entry, s.crc)
	case gap < minGap:
		return s.scan(ctx, b.offset, size-gap+b.offset, visit)
	}
	for start := b.offset; start < size; start += b.stride {
		if err := s.scan(ctx, start, start+b.length, visit); err != nil {
			return err
		}
	}
	return nil
}

func (s *scanner) scan(ctx context.Context, start, end int64, visit func(data []byte, position int64)) error {
	growth := int64(s.growth()) // only whole bytes of the file can be read
	for start -= start % growth; start < end; start += int64(len(s.buffer)) {
		data := s.buffer[:min((end-start+growth-1)/growth*growth, int64(len(s.buffer)))]
		if err := readFull(ctx, s.file.object, s.stored(data), s.file.start+s.Offsets[0]+start/growth); err != nil {
			return err
		}
		if s.checked {
			s.crc = s.file.addToSum(s.crc, s.stored(data))
		}
		s.convert(data)
		visit(data, start)
	}
	return nil
}
