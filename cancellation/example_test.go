package cancellation_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/troupe-engine/troupe/cancellation"
)

func ExampleScope() {
	scope := cancellation.New(context.Background())
	scope.Cancel(errors.New("replica 2 ran out of memory"))
	scope.Cancel(errors.New("replica 0 was cancelled"))
	fmt.Println(scope.Err())
	fmt.Println(context.Cause(scope))
	// Output:
	// context canceled
	// replica 2 ran out of memory
}
