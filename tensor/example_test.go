package tensor_test

import (
	"fmt"
	"log"

	"gonum.org/v1/gonum/mat"

	"github.com/troupe-engine/troupe/tensor"
)

func ExampleNew() {
	x, err := tensor.New([]float32{1, 2, 3, 4, 5, 6}, 2, 3)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(x)

	_, err = tensor.New([]float32{1, 2, 3}, 2, 3)
	fmt.Println(err)
	// Output:
	// float32[2 3] [[1 2 3] [4 5 6]]
	// shape [2 3] holds 6 elements, not 3
}

func ExampleItem() {
	fmt.Println(tensor.Item[int32](tensor.Scalar(int32(7))))
	// Output: 7 <nil>
}

func ExampleViewDense() {
	x, err := tensor.New([]float64{2, 0, 0, 3}, 2, 2)
	if err != nil {
		log.Fatal(err)
	}
	m, err := tensor.ViewDense(x)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(mat.Trace(m))
	// Output: 5
}
