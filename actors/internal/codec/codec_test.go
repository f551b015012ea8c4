package codec

import (
	"errors"
	"math"
	"math/big"
	"reflect"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
	"github.com/troupe-engine/troupe/tensor"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.Cleanup(testenv.Exit)) }

func roundTrip[T any](t *testing.T, v T) (got T) {
	t.Helper()
	data, err := Encode(&v)
	if err == nil {
		err = Decode(data, &got, nil)
	}
	if err != nil {
		t.Fatal(err)
	}
	return got
}

type node struct {
	Next *node
	Kids []node
}

type inner struct{ A int }

func TestValuesArriveAsTheyWere(t *testing.T) {
	type message struct {
		inner
		Text    string
		Empty   []int
		Nil     []int
		Many    []int8
		ByKey   map[[2]int]*tensor.Tensor
		When    time.Time
		Big     *big.Int
		Tree    node
		Skipped func() `cbor:"-"`
	}
	want := message{
		inner: inner{1}, Text: "\xff", Empty: []int{}, Many: make([]int8, 200_000), When: time.Unix(5, 123456789).UTC(),
		ByKey: map[[2]int]*tensor.Tensor{{1, 2}: nil}, Big: new(big.Int).Lsh(big.NewInt(1), 100), Tree: node{Next: &node{Kids: []node{{}}}},
	}
	if got := roundTrip(t, want); !reflect.DeepEqual(got, want) {
		got.Many, want.Many = nil, nil
		t.Errorf("got %+v, want %+v", got, want)
	}
	for _, bits := range []uint32{0x7fc00123, 0x80000000, 0x7f800000, 1} {
		if got := math.Float32bits(roundTrip(t, math.Float32frombits(bits))); got != bits {
			t.Errorf("the float %#x became %#x", bits, got)
		}
	}
}

func TestATensorTravelsAsRawBytes(t *testing.T) {
	want := []*tensor.Tensor{tensor.Vector(make([]float32, 1000))}
	data, err := Encode(&want)
	if err != nil || len(data) > 4000+16 {
		t.Fatalf("%d bytes: %v", len(data), err)
	}
	var got []*tensor.Tensor
	found := 0
	if err := Decode(data, &got, func(any) { found++ }); err != nil || !tensor.Equal(got[0], want[0]) || found != 1 {
		t.Errorf("got %v, and found %d: %v", got, found, err)
	}
}

type crasher struct{}

func (crasher) MarshalBinary() ([]byte, error) { panic("a bug") }
func (*crasher) UnmarshalBinary([]byte) error  { return nil }

func TestWhatWouldArriveChangedIsRefused(t *testing.T) {
	loop := &node{}
	loop.Next = loop
	for want, v := range map[string]any{
		"not exported":     &[]struct{ a int }{{1}},
		"have no encoding": new(map[string]any),
		"chan int":         new(struct{ C chan int }),
		"refers to itself": loop,
		"needs a field name": new(struct {
			time.Time
			N int
		}),
		"two fields": new(struct {
			inner
			A int
		}),
	} {
		if _, err := Encode(v); !errors.Is(err, errs.InvalidArgument) || !strings.Contains(err.Error(), want) {
			t.Errorf("%T: got %v, want %q", v, err, want)
		}
	}
	if _, err := Encode(new(crasher)); !errors.Is(err, errs.Internal) {
		t.Errorf("a panic gave %v", err)
	}
}
