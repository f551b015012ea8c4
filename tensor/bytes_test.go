package tensor_test

import (
	"encoding/hex"
	"errors"
	"testing"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/tensor"
)

func TestBinaryForm(t *testing.T) {
	want, _ := tensor.New([]int32{1, 2, 3, 4, 5, 6}, 2, 3)
	data, err := want.MarshalBinary()
	got := new(tensor.Tensor)
	if err = errors.Join(err, got.UnmarshalBinary(data)); err != nil || !tensor.Equal(got, want) {
		t.Fatalf("got %v: %v", got, err)
	}
	_, noTensor := new(tensor.Tensor).MarshalBinary()
	decode := func(data ...byte) error { return new(tensor.Tensor).UnmarshalBinary(data) }
	if err := decode(2, 1, 0, 0); !errors.Is(err, errs.FailedPrecondition) {
		t.Errorf("version 2: %v", err)
	}
	refusals := []error{noTensor, got.UnmarshalBinary(data), decode(1, 200, 0, 0), decode(0, 1, 0, 0)}
	for n := range data {
		refusals = append(refusals, decode(data[:n]...))
	}
	for i, err := range refusals {
		if !errors.Is(err, errs.InvalidArgument) {
			t.Errorf("case %d: %v", i, err)
		}
	}
}

// Programs may have stored these bytes, so they never change.
func TestBinaryFormVersion1StillOpens(t *testing.T) {
	for stored, want := range map[string]string{
		"01010001":                   "bool true",
		"0102010201fe":               "int8[2] [1 -2]",
		"010300feff":                 "int16 -2",
		"010400feffffff":             "int32 -2",
		"010500feffffffffffffff":     "int64 -2",
		"010600fe":                   "uint8 254",
		"0107000201":                 "uint16 258",
		"01080002010000":             "uint32 258",
		"0109000201000000000000":     "uint64 258",
		"010a00003e":                 "float16 1.5",
		"010b00c03f":                 "bfloat16 1.5",
		"010c0202010000c03f000000c0": "float32[2 1] [[1.5] [-2]]",
		"010c0200ac02":               "float32[0 300] []",
		"010d00000000000000f83f":     "float64 1.5",
	} {
		data, _ := hex.DecodeString(stored)
		got := new(tensor.Tensor)
		err := got.UnmarshalBinary(data)
		if again, _ := got.MarshalBinary(); err != nil || got.String() != want || hex.EncodeToString(again) != stored {
			t.Errorf("%s gives %v and then %x, want %s: %v", stored, got, again, want, err)
		}
	}
}
