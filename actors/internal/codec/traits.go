package codec

import (
	stdencoding "encoding"
	"math/big"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/fxamacker/cbor/v2"

	"github.com/troupe-engine/troupe/internal/errs"
)

// traits is what holds for every value of a type.
type traits struct {
	problem   error // why it cannot travel
	opaque    bool  // it encodes itself
	hasOpaque bool  // it or a part of it does
	recursive bool  // a value may contain itself, which would overflow the encoder's stack
}

var knownTraits sync.Map // of *traits, by reflect.Type

func traitsOf(t reflect.Type) *traits {
	if known, ok := knownTraits.Load(t); ok {
		return known.(*traits)
	}
	found := &traits{opaque: encodesItself(t)}
	if why := found.inspect(t, nil); why != "" {
		found.problem = errs.Invalid("%v cannot be sent to another process: %s", t, why)
	}
	knownTraits.Store(t, found)
	return found
}

func encodesItself(t reflect.Type) bool {
	p := reflect.PointerTo(t)
	return p.Implements(reflect.TypeFor[stdencoding.BinaryMarshaler]()) && p.Implements(reflect.TypeFor[stdencoding.BinaryUnmarshaler]()) ||
		p.Implements(reflect.TypeFor[cbor.Marshaler]()) && p.Implements(reflect.TypeFor[cbor.Unmarshaler]()) ||
		t == reflect.TypeFor[big.Int]()
}

// inspect returns why t, which lies within the types outer, cannot travel, or "".
func (found *traits) inspect(t reflect.Type, outer []reflect.Type) string {
	if slices.Contains(outer, t) {
		found.recursive = true
		return ""
	}
	if encodesItself(t) {
		found.hasOpaque = true
		return checkPromoted(t)
	}
	outer = append(outer, t)
	switch t.Kind() {
	case reflect.Interface, reflect.Chan, reflect.Func, reflect.UnsafePointer, reflect.Uintptr, reflect.Complex64, reflect.Complex128:
		return "values of type " + t.String() + " have no encoding"
	case reflect.Map:
		if why := found.inspect(t.Key(), outer); why != "" {
			return why
		}
		fallthrough
	case reflect.Pointer, reflect.Slice, reflect.Array:
		return found.inspect(t.Elem(), outer)
	case reflect.Struct:
		return found.inspectFields(t, outer)
	}
	return ""
}

func (found *traits) inspectFields(t reflect.Type, outer []reflect.Type) string {
	for f := range t.Fields() {
		if !travels(f) {
			continue
		}
		if !f.IsExported() && !(f.Anonymous && f.Type.Kind() == reflect.Struct) {
			return "the field " + f.Name + " of " + t.String() + " is not exported"
		}
		if why := found.inspect(f.Type, outer); why != "" {
			return why
		}
	}
	if name := repeatedName(t, map[string]bool{}, nil); name != "" {
		return t.String() + " has two fields that are encoded as " + name
	}
	return ""
}

// checkPromoted refuses a struct that has the methods of an embedded field, which would
// encode that field and leave out the others.
func checkPromoted(t reflect.Type) string {
	if t.Kind() == reflect.Struct && t.NumField() > 1 {
		for f := range t.Fields() {
			if f.Anonymous && encodesItself(pointee(f.Type)) {
				return "the embedded " + f.Name + " of " + t.String() + " needs a field name"
			}
		}
	}
	return ""
}

// repeatedName finds a name that hides another once embedded structs are flattened.
func repeatedName(t reflect.Type, seen map[string]bool, outer []reflect.Type) string {
	for f := range t.Fields() {
		name, _, _ := strings.Cut(tagOf(f), ",")
		inner := pointee(f.Type)
		if name == "" && f.Anonymous && inner.Kind() == reflect.Struct && !slices.Contains(outer, inner) {
			if name := repeatedName(inner, seen, append(outer, t)); name != "" {
				return name
			}
			continue
		}
		if name == "" {
			name = f.Name
		}
		if seen[name] && travels(f) {
			return name
		}
		seen[name] = seen[name] || travels(f)
	}
	return ""
}

func pointee(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}

func tagOf(f reflect.StructField) string {
	if tag := f.Tag.Get("cbor"); tag != "" {
		return tag
	}
	return f.Tag.Get("json")
}

// travels is false for a field that its author has left out.
func travels(f reflect.StructField) bool { return f.Name != "_" && tagOf(f) != "-" }

// walk visits the values in v that encode themselves. It reports false if they nest too deep.
func walk(v reflect.Value, depth int, visit func(reflect.Value)) bool {
	t := traitsOf(v.Type())
	switch {
	case t.opaque:
		if v.CanInterface() {
			visit(v)
		}
		return true
	case !t.hasOpaque && !t.recursive:
		return true
	case depth == 0:
		return false
	}
	switch v.Kind() {
	case reflect.Pointer:
		if v.Elem().Kind() == reflect.Pointer { // a loop of nothing else must end too
			depth--
		}
		return v.IsNil() || walk(v.Elem(), depth, visit)
	case reflect.Slice, reflect.Array:
		for i := range v.Len() {
			if !walk(v.Index(i), depth-1, visit) {
				return false
			}
		}
	case reflect.Map:
		for key, value := range v.Seq2() {
			if !walk(key, depth-1, visit) || !walk(value, depth-1, visit) {
				return false
			}
		}
	case reflect.Struct:
		for f, value := range v.Fields() {
			if travels(f) && !walk(value, depth-1, visit) {
				return false
			}
		}
	}
	return true
}
