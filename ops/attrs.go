package ops

import (
	"errors"
	"fmt"
	"iter"
	"reflect"
	"slices"
	"strings"

	"github.com/troupe-engine/troupe/internal/numeric/dense"
	"github.com/troupe-engine/troupe/tensor"
)

// AttrValue lists the types that an attribute may have.
type AttrValue interface {
	int | int64 | uint64 | float64 | bool | string | []int | tensor.DType | *tensor.Tensor
}

// Attrs is an immutable set of named values that are fixed when an op is
// issued. The zero value is empty.
type Attrs struct{ list []attr }

// An attr holds an AttrValue, or the error that NewAttrs found.
type attr struct {
	name  string
	value any
}

// NewAttrs returns a copy of pairs, in which each name is followed by its
// [AttrValue]: NewAttrs("axis", 1, "keep", true). A tensor.Shape becomes an
// []int and a float32 a float64. A mistake fails the op that gets the result.
func NewAttrs(pairs ...any) Attrs {
	if len(pairs)%2 != 0 {
		return badAttrs(errors.New("the last attribute has no value"))
	}
	a := Attrs{make([]attr, 0, len(pairs)/2)}
	for i := 0; i < len(pairs); i += 2 {
		name, ok := pairs[i].(string)
		if !ok {
			return badAttrs(fmt.Errorf("an attribute's name must be a string, not %v", reflect.TypeOf(pairs[i])))
		}
		if a.get(name) != nil {
			return badAttrs(fmt.Errorf("attribute %q is given twice", name))
		}
		value := pairs[i+1]
		switch v := value.(type) {
		case int, int64, uint64, float64, bool, string, tensor.DType, *tensor.Tensor:
		case float32:
			value = float64(v)
		case []int:
			value = slices.Clone(v)
		case tensor.Shape:
			value = slices.Clone([]int(v))
		default:
			return badAttrs(fmt.Errorf("attribute %q cannot be of type %T", name, v))
		}
		a.list = append(a.list, attr{name, value})
	}
	return a
}

func badAttrs(err error) Attrs { return Attrs{[]attr{{value: err}}} }

func (a Attrs) err() error {
	if len(a.list) != 1 {
		return nil
	}
	err, _ := a.list[0].value.(error)
	return err
}

// Attr returns the attribute of that name and type, or else T's zero value. A
// shape rule or kernel always finds the attributes that its Def lists.
func Attr[T AttrValue](a Attrs, name string) T {
	v, _ := unshared(a.get(name)).(T)
	return v
}

// ints is Attr[[]int] without the copy. The caller must not change the result.
func (a Attrs) ints(name string) []int {
	v, _ := a.get(name).([]int)
	return v
}

func (a Attrs) get(name string) any {
	for i := range a.list {
		if a.list[i].name == name {
			return a.list[i].value
		}
	}
	return nil
}

func unshared(value any) any {
	if list, ok := value.([]int); ok {
		return slices.Clone(list)
	}
	return value
}

// All yields each name with its [AttrValue].
func (a Attrs) All() iter.Seq2[string, any] {
	return func(yield func(string, any) bool) {
		if a.err() != nil {
			return
		}
		for _, at := range a.list {
			if !yield(at.name, unshared(at.value)) {
				return
			}
		}
	}
}

// String prints the attributes as {axis=1 keep=true}.
func (a Attrs) String() string {
	if err := a.err(); err != nil {
		return fmt.Sprintf("{invalid: %v}", err)
	}
	items := make([]string, len(a.list))
	for i, at := range a.list {
		if text, ok := at.value.(string); ok {
			items[i] = fmt.Sprintf("%s=%q", at.name, text)
		} else {
			items[i] = fmt.Sprintf("%s=%v", at.name, at.value)
		}
	}
	return "{" + strings.Join(items, " ") + "}"
}

// over returns defaults with a's values in place of its own.
func (a Attrs) over(defaults Attrs) (Attrs, error) {
	if len(a.list) == 0 {
		return defaults, nil
	}
	if err := a.err(); err != nil {
		return a, err
	}
	for _, at := range a.list {
		want := defaults.get(at.name)
		if want == nil {
			return a, fmt.Errorf("there is no attribute %q", at.name)
		}
		if reflect.TypeOf(want) != reflect.TypeOf(at.value) {
			return a, fmt.Errorf("attribute %q must be of type %T, not %T", at.name, want, at.value)
		}
		if t, ok := at.value.(*tensor.Tensor); ok && !(*dense.Tensor)(t).Valid() {
			return a, fmt.Errorf("attribute %q is a nil tensor", at.name)
		}
	}
	if len(a.list) == len(defaults.list) {
		return a, nil
	}
	merged := slices.Clone(defaults.list)
	for i := range merged {
		if value := a.get(merged[i].name); value != nil {
			merged[i].value = value
		}
	}
	return Attrs{merged}, nil
}
