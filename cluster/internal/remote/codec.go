package remote

import (
	"encoding/binary"
	"math"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/numeric/dense"
	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

var errMalformed = errs.New(errs.Internal, "another process sent a malformed message")

// A writer appends values to a message.
type writer struct{ b []byte }

func (w *writer) uint(v uint64)   { w.b = binary.AppendUvarint(w.b, v) }
func (w *writer) int(v int64)     { w.b = binary.AppendVarint(w.b, v) }
func (w *writer) count(n int)     { w.uint(uint64(n)) }
func (w *writer) string(s string) { w.count(len(s)); w.b = append(w.b, s...) }
func (w *writer) error(err error) { w.string(string(errs.Encode(err))) }

func (w *writer) ints(list []int) {
	w.count(len(list))
	for _, v := range list {
		w.int(int64(v))
	}
}

func (w *writer) spec(s ops.Spec) {
	w.uint(uint64(s.DType))
	w.ints(s.Shape)
}

func (w *writer) tensor(t *tensor.Tensor) {
	w.spec(specOf(t))
	w.b = t.AppendBytes(w.b)
}

// A reader takes values off a message. After a mistake it gives only zeros.
type reader struct {
	b   []byte
	err error
}

func (r *reader) fail()      { r.b, r.err = nil, errMalformed }
func (r *reader) more() bool { return len(r.b) > 0 }

func (r *reader) uint() uint64 {
	v, n := binary.Uvarint(r.b)
	if n <= 0 {
		r.fail()
		return 0
	}
	r.b = r.b[n:]
	return v
}

func (r *reader) int() int64 {
	v := r.uint()
	return int64(v>>1) ^ -int64(v&1)
}

func (r *reader) upTo(limit int) int {
	v := r.uint()
	if v > uint64(limit) {
		r.fail()
		return 0
	}
	return int(v)
}

// count reads the length of a list whose items take a byte at least.
func (r *reader) count() int { return r.upTo(max(len(r.b)-1, 0)) }

func (r *reader) take(n int) (b []byte) {
	if n > len(r.b) {
		r.fail()
		return nil
	}
	b, r.b = r.b[:n], r.b[n:]
	return b
}

func (r *reader) bytes() []byte  { return r.take(r.count()) }
func (r *reader) string() string { return string(r.bytes()) }
func (r *reader) error() error   { return errs.Decode(r.bytes()) }

func (r *reader) ints() []int {
	list := make([]int, r.count())
	for i := range list {
		list[i] = int(r.int())
	}
	return list
}

// spec reads the description of a tensor that can exist.
func (r *reader) spec() ops.Spec {
	s := ops.Spec{DType: tensor.DType(r.upTo(math.MaxInt8)), Shape: r.ints()}
	if count, err := dense.Count(s.Shape); err != nil || !elem.Type(s.DType).Valid() || count > math.MaxInt/16 {
		r.fail()
		return ops.Spec{DType: tensor.Bool}
	}
	return s
}

func (r *reader) tensor() *tensor.Tensor {
	s := r.spec()
	t, err := tensor.FromBytes(s.DType, r.take(int(bytesOf(s))), s.Shape...)
	if err != nil {
		r.fail()
	}
	return t
}

func specOf(t *tensor.Tensor) ops.Spec {
	return ops.Spec{DType: t.DType(), Shape: (*dense.Tensor)(t).Shape()}
}

func bytesOf(s ops.Spec) int64 {
	count, _ := dense.Count(s.Shape)
	return int64(count) * int64(s.DType.Size())
}

// The types of attribute.
const (
	intAttr = iota
	int64Attr
	uint64Attr
	floatAttr
	boolAttr
	stringAttr
	intsAttr
	dtypeAttr
	tensorAttr
)

// attrs writes all but the one named skip.
func (w *writer) attrs(a ops.Attrs, skip *string) {
	for name, value := range a.All() {
		if skip != nil && name == *skip {
			continue
		}
		w.uint(1)
		w.string(name)
		switch v := value.(type) {
		case int:
			w.uint(intAttr)
			w.int(int64(v))
		case int64:
			w.uint(int64Attr)
			w.int(v)
		case uint64:
			w.uint(uint64Attr)
			w.uint(v)
		case float64:
			w.uint(floatAttr)
			w.uint(math.Float64bits(v))
		case bool:
			w.uint(boolAttr)
			if w.uint(0); v {
				w.b[len(w.b)-1] = 1
			}
		case string:
			w.uint(stringAttr)
			w.string(v)
		case []int:
			w.uint(intsAttr)
			w.ints(v)
		case tensor.DType:
			w.uint(dtypeAttr)
			w.uint(uint64(v))
		case *tensor.Tensor:
			w.uint(tensorAttr)
			w.tensor(v)
		}
	}
	w.uint(0)
}

func (r *reader) attrs() ops.Attrs {
	var pairs []any
	for r.uint() != 0 {
		pairs = append(pairs, r.string(), r.attr())
	}
	if pairs == nil {
		return ops.Attrs{}
	}
	return ops.NewAttrs(pairs...)
}

func (r *reader) attr() any {
	switch r.upTo(tensorAttr) {
	case intAttr:
		return int(r.int())
	case int64Attr:
		return r.int()
	case uint64Attr:
		return r.uint()
	case floatAttr:
		return math.Float64frombits(r.uint())
	case boolAttr:
		return r.uint() != 0
	case stringAttr:
		return r.string()
	case intsAttr:
		return r.ints()
	case dtypeAttr:
		return tensor.DType(r.uint())
	}
	return r.tensor()
}
