package ops_test

import (
	"context"
	"fmt"
	"log"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/ops"
)

// announcer prints each op, and passes it on.
type announcer struct{ next ops.Dispatcher }

func (a announcer) Dispatch(call ops.Call) []ops.Handle {
	if call.Check() == nil { // otherwise the next one puts the error in the handles
		fmt.Printf("%s %v on %q\n", call.Op.Name(), call.Attrs, call.Device)
	}
	return a.next.Dispatch(call)
}

func ExampleDispatcher() {
	eng, err := troupe.New(troupe.WithCPUs(2))
	if err != nil {
		log.Fatal(err)
	}
	defer eng.Close()
	d := announcer{eng.Stream(context.Background())}
	y := ops.Neg(ops.On(d, "CPU:1"), ops.ReplicaCount(d))
	fmt.Println(y.Value(context.Background()))
	fmt.Println(y.Device())
	// Output:
	// ReplicaCount {level=-1} on ""
	// Neg {} on "CPU:1"
	// int32 -1 <nil>
	// /job:localhost/replica:0/task:0/device:CPU:1
}
