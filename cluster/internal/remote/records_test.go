package remote

import (
	"context"
	"crypto/rand"
	"errors"
	"testing"
	"time"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/cluster/internal/secure"
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/wiring/seal"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

func FuzzOrder(f *testing.F) {
	var w writer
	w.order(&order{
		id: 1, device: "CPU:0", op: "Add", attrs: ops.NewAttrs("axes", []int{1}, "t", tensor.Scalar(true), "s", "text"), size: 2, outputs: 1,
		inputs: []source{{kind: inline, tensor: tensor.Scalar(1.5)}, {kind: pulled, spec: specOf(tensor.Scalar(1.5)), from: peer{"a:1", 2, 3, 9}}, {}},
	}, nil)
	f.Add(w.b[1:])
	f.Fuzz(func(t *testing.T, data []byte) {
		(&reader{b: data}).runs()
		var o, again order
		r := reader{b: data}
		if r.order(&o); r.err != nil {
			return
		}
		var first, second writer
		first.order(&o, nil)
		r = reader{b: first.b[1:]}
		r.order(&again)
		if second.order(&again, nil); r.err != nil || string(first.b) != string(second.b) {
			t.Errorf("%+v was read back as %+v, with the error %v", o, again, r.err)
		}
	})
}

func TestAMalformedRecordEndsOnlyItsSession(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	e, err := troupe.New(troupe.WithCPUs(1))
	must(err)
	defer e.Close()
	engine, _ := troupe.Internal(seal.Key{}).Of(e)
	credentials, err := secure.NewCredentials(secure.Settings{Secret: rand.Text()})
	must(err)
	listener, err := credentials.Listen(t.Context(), "127.0.0.1:0", engine.Logger())
	must(err)
	defer Serve(engine, credentials, listener, 0, 1<<20).Close()
	c := NewClient(engine, credentials, 0, time.Minute)
	defer c.Close(ErrClientClosed)
	connect := func() *task {
		task, err := c.connect(t.Context(), "w", listener.Addr().String())
		must(err)
		return task
	}
	sound := connect()
	defer sound.end(ErrClientClosed)
	for _, record := range [][]uint64{{99}, {helloRecord, 1e9, 0}, {orderRecord, 1}, {teamRecord, 1, 1 << 40}, {supplyRecord, 1, 0, 77}} {
		task := connect()
		task.pipe.say(record...)
		<-task.running.ctx.Done()
		if err := context.Cause(task.running.ctx); !errors.Is(err, errs.Unavailable) || !sound.ping(t.Context()) {
			t.Errorf("after %v the client ended with %v, and the other with %v", record, err, sound.Err())
		}
	}
}
