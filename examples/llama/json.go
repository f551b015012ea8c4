package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"unicode/utf8"
)

// decodeObject fills in a struct from a JSON object, and returns all the object's fields. Each row of
// only has the name of a field, and then all that it may be, as JSON. A null counts as left out.
func decodeObject(text []byte, into any, only [][]string) (fields map[string]any, err error) {
	if !utf8.Valid(text) { // package json would put U+FFFD in its place
		return nil, errors.New("the text is not UTF-8")
	}
	text = bytes.TrimPrefix(text, []byte("\ufeff"))
	if err := json.Unmarshal(text, &fields); err != nil {
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			return nil, fmt.Errorf("the text is not a JSON object: line %d: %w", 1+bytes.Count(text[:max(syntax.Offset-1, 0)], []byte("\n")), err)
		}
		return nil, fmt.Errorf("the text is not a JSON object: %w", err)
	}
	for _, row := range only {
		if value, _ := json.Marshal(fields[row[0]]); string(value) != "null" && !slices.Contains(row[1:], string(value)) {
			return nil, fmt.Errorf("%s is %.200s, which is not supported", row[0], value)
		}
	}
	err = json.Unmarshal(text, into)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		name := wrong.Field[strings.LastIndex(wrong.Field, ".")+1:]
		return nil, fmt.Errorf("%s has a JSON %.200s, but must be %s", name, wrong.Value, kinds[wrong.Type.Kind()])
	}
	return fields, err
}

var kinds = map[reflect.Kind]string{
	reflect.Bool: "true or false", reflect.Int: "an integer", reflect.Int64: "a signed integer of 64 bits", reflect.Float64: "a number",
	reflect.String: "a string", reflect.Slice: "an integer or a list of them", reflect.Struct: "an object",
}
