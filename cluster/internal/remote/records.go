package remote

import (
	"math"
	"time"

	"github.com/troupe-engine/troupe/internal/wiring/opcore"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

// The names under which the two ends publish their actors.
const (
	workerActor = "worker"
	clientActor = "client"
)

// A record starts with its kind. These go from a client to a worker.
const (
	helloRecord     = iota + 1 // the heartbeat limit and the round timeout
	orderRecord                // an order
	supplyRecord               // an order's number, an input's index, and a source
	cancelRecord               // an order's number, and the cause
	releaseRecord              // a tensor's number
	teamRecord                 // a team's number, and its runs
	forgetRecord               // the token of a task that is lost
	collectedRecord            // the answer to collectRecord
	pingRecord
)

// These go back.
const (
	welcomeRecord = iota + 101 // the listener's id, the token, the host, and the devices
	doneRecord                 // an order's number, and its error or else its outputs' specs
	readyRecord                // an order's number and an input's index, which may now be uploaded
	collectRecord              // asks for the release of all garbage
	pongRecord
	grownRecord // the client's tensors have doubled, so a collection would be welcome
)

const (
	// inlineBytes is the size of the largest tensor that is sent inside a record.
	inlineBytes = 8 << 10
	maxRanks    = 1 << 16
)

// A peer is where one client's tensors and rounds are reached in one process. The
// token is random, and names that pair of client and process.
type peer struct {
	addr            string
	listener, token uint64
	host            uint64 // as in mesh.Config.Hosts
}

func (w *writer) peer(p peer) {
	w.string(p.addr)
	w.uint(p.listener)
	w.uint(p.token)
	w.uint(p.host)
}

func (r *reader) peer() peer { return peer{r.string(), r.uint(), r.uint(), r.uint()} }

// A source says where an input comes from.
type source struct {
	kind   int
	id     uint64
	tensor *tensor.Tensor
	spec   ops.Spec
	from   peer
}

const (
	later    = iota // in a supplyRecord
	inTable         // id
	inline          // tensor
	uploaded        // the client sends it after a readyRecord
	pulled          // id and spec, from another task
)

func (w *writer) source(s *source) {
	switch w.count(s.kind); s.kind {
	case inTable:
		w.uint(s.id)
	case inline:
		w.tensor(s.tensor)
	case pulled:
		w.uint(s.id)
		w.spec(s.spec)
		w.peer(s.from)
	}
}

func (r *reader) source() (s source) {
	switch s.kind = r.upTo(pulled); s.kind {
	case inTable:
		s.id = r.uint()
	case inline:
		s.tensor = r.tensor()
	case pulled:
		s.id, s.spec, s.from = r.uint(), r.spec(), r.peer()
	}
	return s
}

// An order is one op on one device. Its outputs are numbered from id on.
type order struct {
	id, lane   uint64
	device, op string
	attrs      ops.Attrs
	timeout    time.Duration // until its stream's deadline; 0 if that has none
	rank, size int
	team       uint64 // 0 unless it takes part in a round
	key        string
	outputs    int
	inputs     []source
}

func (w *writer) order(o *order, skipAttr *string) {
	w.uint(orderRecord)
	w.uint(o.id)
	w.uint(o.lane)
	w.string(o.device)
	w.string(o.op)
	w.attrs(o.attrs, skipAttr)
	w.int(int64(o.timeout))
	w.count(o.rank)
	w.count(o.size)
	w.uint(o.team)
	w.string(o.key)
	w.count(o.outputs)
	w.count(len(o.inputs))
	for i := range o.inputs {
		w.source(&o.inputs[i])
	}
}

func (r *reader) order(o *order) {
	o.id, o.lane, o.device, o.op, o.attrs = r.uint(), r.uint(), r.string(), r.string(), r.attrs()
	o.timeout, o.rank, o.size = time.Duration(r.int()), r.upTo(maxRanks), r.upTo(maxRanks)
	o.team, o.key, o.outputs = r.uint(), r.string(), r.upTo(opcore.MaxOutputs)
	o.inputs = make([]source, r.count())
	for i := range o.inputs {
		o.inputs[i] = r.source()
	}
	if o.rank >= o.size || o.outputs == 0 || o.id > math.MaxInt64 {
		r.fail()
	}
}

// A run is consecutive ranks of a team that one process holds.
type run struct {
	peer
	ranks int
}

func (w *writer) runs(runs []run) {
	w.count(len(runs))
	for _, r := range runs {
		w.peer(r.peer)
		w.count(r.ranks)
	}
}

func (r *reader) runs() []run {
	runs, total := make([]run, r.count()), 0
	for i := range runs {
		runs[i] = run{r.peer(), r.upTo(maxRanks)}
		if total += runs[i].ranks; runs[i].ranks == 0 || total > maxRanks {
			r.fail()
			return nil
		}
	}
	return runs
}
