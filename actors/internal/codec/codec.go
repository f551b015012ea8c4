// Package codec encodes the messages that actors send to other processes, as CBOR. It
// refuses a type that would arrive changed, as one with unexported fields would.
package codec

import (
	"bytes"
	"math"
	"reflect"

	"github.com/fxamacker/cbor/v2"

	"github.com/troupe-engine/troupe/internal/errs"
)

// MaxDepth is how deeply the structs, slices, arrays and maps of a message may nest.
const MaxDepth = 1000

// The options keep every value as it is: the bits of floats, nanoseconds, and strings
// that are not UTF-8. A message's size bounds its counts.
var (
	encoding = must(cbor.EncOptions{
		NaNConvert: cbor.NaNConvertNone, InfConvert: cbor.InfConvertNone, Time: cbor.TimeRFC3339Nano,
	}.UserBufferEncMode())
	decoding = must(cbor.DecOptions{
		MaxNestedLevels: MaxDepth + 1, MaxArrayElements: math.MaxInt32, MaxMapPairs: math.MaxInt32,
		UTF8: cbor.UTF8DecodeInvalid, FieldNameMatching: cbor.FieldNameMatchingCaseSensitive,
		ExtraReturnErrors: cbor.ExtraDecErrorUnknownField,
	}.DecMode())
)

func must[T any](mode T, err error) T {
	if err != nil {
		panic(err)
	}
	return mode
}

// Check returns why no value of type t can be encoded, or nil.
func Check(t reflect.Type) error { return traitsOf(t).problem }

// Encode returns the bytes of what the pointer v points to.
func Encode(v any) (data []byte, err error) {
	defer blameMethods(&err)
	value := reflect.ValueOf(v).Elem()
	t := traitsOf(value.Type())
	switch {
	case t.problem != nil:
		return nil, t.problem
	case t.recursive && !walk(value, MaxDepth, func(reflect.Value) {}):
		return nil, errs.Invalid("the %v refers to itself, or nests more than %d deep", value.Type(), MaxDepth)
	}
	var b bytes.Buffer
	if err := encoding.MarshalToBuffer(v, &b); err != nil {
		return nil, errs.Invalid("encoding %v: %w", value.Type(), err)
	}
	return b.Bytes(), nil
}

// Decode is the inverse of Encode. It calls found with each value inside that encodes itself.
// found may be nil.
func Decode(data []byte, v any, found func(any)) (err error) {
	defer blameMethods(&err)
	value := reflect.ValueOf(v).Elem()
	t := traitsOf(value.Type())
	if t.problem != nil {
		return t.problem
	}
	if err := decoding.Unmarshal(data, v); err != nil {
		return errs.Invalid("decoding %v: %w", value.Type(), err)
	}
	if t.hasOpaque && found != nil {
		walk(value, math.MaxInt, func(v reflect.Value) { found(v.Interface()) })
	}
	return nil
}

// blameMethods turns a panic in a user's MarshalBinary or the like into an error.
func blameMethods(err *error) {
	if crash := recover(); crash != nil {
		*err = errs.Crashed(crash)
	}
}
