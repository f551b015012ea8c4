package tensor_test

import (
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
	refusals := []error{noTensor, got.UnmarshalBinary(data), new(tensor.Tensor).UnmarshalBinary([]byte{200, 0, 0})}
	for n := range data {
		refusals = append(refusals, new(tensor.Tensor).UnmarshalBinary(data[:n]))
	}
	for i, err := range refusals {
		if !errors.Is(err, errs.InvalidArgument) {
			t.Errorf("case %d: %v", i, err)
		}
	}
}
