// Package idx reads the IDX files in which MNIST and Fashion-MNIST come,
// gzipped or not. It reads those whose elements are unsigned bytes.
package idx

import (
	"bufio"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/troupe-engine/troupe/tensor"
)

const (
	// maxBytes bounds the elements of one file, once unpacked.
	maxBytes     = 1 << 30
	unsignedByte = 0x08
	gzipMagic    = "\x1f\x8b"
)

var otherTypes = map[byte]string{0x09: "int8", 0x0b: "int16", 0x0c: "int32", 0x0d: "float32", 0x0e: "float64"}

// ReadFile returns the uint8 tensor in a file of at most 1 GiB unpacked. It
// tells a gzipped file by its content, whatever its name.
func ReadFile(path string) (*tensor.Tensor, error) {
	f, err := os.Open(path)
	var t *tensor.Tensor
	if err == nil {
		defer f.Close()
		t, err = read(f)
	}
	if err != nil {
		return nil, describe(path, err)
	}
	return t, nil
}

// describe puts the quoted path before err, in place of any that err has.
func describe(path string, err error) error {
	if pathErr, ok := errors.AsType[*os.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("%q: %w", path, err)
}

func read(file io.Reader) (*tensor.Tensor, error) {
	r, err := unpack(file)
	if err != nil {
		return nil, err
	}
	shape, err := readHeader(r)
	if err != nil {
		return nil, err
	}
	size, err := shape.Elements()
	if err != nil || size > maxBytes {
		return nil, fmt.Errorf("the header gives shape %v, which is past the limit of %d bytes", shape, maxBytes)
	}
	// Memory grows with what is there, not with what the header claims. Asking
	// for one byte more finds trailing data, and makes gzip verify its checksum.
	data, err := io.ReadAll(io.LimitReader(r, int64(size)+1))
	switch {
	case err != nil && !isCut(err):
		return nil, err
	case len(data) < size:
		return nil, fmt.Errorf("the file is cut short: shape %v needs %d bytes, and it has %d", shape, size, len(data))
	case len(data) > size:
		return nil, fmt.Errorf("the file goes on past the %d bytes that its shape %v needs", size, shape)
	case err != nil:
		return nil, errors.New("the file is cut short: its gzip checksum is missing")
	}
	return tensor.Wrap(data, shape...)
}

func readHeader(r io.Reader) (tensor.Shape, error) {
	var magic [4]byte
	n, err := io.ReadFull(r, magic[:])
	switch {
	case err == io.EOF:
		return nil, errors.New("the file is empty")
	case magic[0] != 0 || magic[1] != 0:
		return nil, notIDX(magic[:n])
	case err != nil:
		return nil, inHeader(err)
	case otherTypes[magic[2]] != "":
		return nil, fmt.Errorf("the file holds %s elements, not unsigned bytes", otherTypes[magic[2]])
	case magic[2] != unsignedByte || magic[3] > tensor.MaxRank:
		return nil, notIDX(magic[:])
	}
	lengths := make([]uint32, magic[3])
	if err := binary.Read(r, binary.BigEndian, lengths); err != nil {
		return nil, inHeader(err)
	}
	shape := make(tensor.Shape, len(lengths))
	for i, n := range lengths {
		shape[i] = int(n)
	}
	return shape, nil
}

func notIDX(start []byte) error { return fmt.Errorf("not an IDX file: it starts with %q", start) }

func isCut(err error) bool { return err == io.EOF || err == io.ErrUnexpectedEOF }

func inHeader(err error) error {
	if isCut(err) {
		return errors.New("the file is cut short, within its header")
	}
	return err
}

// unpack returns the content of a file that may be gzipped.
func unpack(file io.Reader) (io.Reader, error) {
	r := bufio.NewReader(file)
	start, err := r.Peek(len(gzipMagic))
	if err != nil && err != io.EOF {
		return nil, err
	}
	if string(start) != gzipMagic {
		return r, nil
	}
	z, err := gzip.NewReader(r)
	if err != nil {
		return nil, inHeader(damaged(err))
	}
	return unzipper{z}, nil
}

// An unzipper says that its errors are gzip's.
type unzipper struct{ z *gzip.Reader }

func (u unzipper) Read(p []byte) (int, error) {
	n, err := u.z.Read(p)
	return n, damaged(err)
}

func damaged(err error) error {
	if err == nil || isCut(err) {
		return err
	}
	return fmt.Errorf("the gzip data is damaged: %w", err)
}
