package round

import (
	"fmt"
	"strings"

	"github.com/troupe-engine/troupe/internal/numeric/elem"
)

// Kind says what a call is. The numbers cross processes, so add only at the end.
type Kind uint8

// The kinds of call.
const (
	Skip Kind = iota // an abort: it takes a turn and describes nothing
	Barrier
	AllReduce
	Reduce
	ReduceScatter
	Scan
	Broadcast
	Gather
	AllGather
	AllGatherInto
	Scatter
	AllToAll
	Transfer // a send or a receive
	AllReduceValue
	ReduceValue
	Agree
	Split
	Resync
	Run
	Open
	Accept
)

var kindNames = [...]string{
	Skip: "aborted round", Barrier: "barrier", AllReduce: "all-reduce", Reduce: "reduce",
	ReduceScatter: "reduce-scatter", Scan: "scan", Broadcast: "broadcast", Gather: "gather",
	AllGather: "all-gather", AllGatherInto: "all-gather into a buffer", Scatter: "scatter",
	AllToAll: "all-to-all", Transfer: "send/receive", AllReduceValue: "all-reduce of values",
	ReduceValue: "reduce of values", Agree: "agree", Split: "split", Resync: "resync",
	Run: "run", Open: "open", Accept: "accept",
}

func (k Kind) String() string {
	if int(k) >= len(kindNames) {
		return fmt.Sprintf("kind(%d)", uint8(k))
	}
	return kindNames[k]
}

// Rooted reports whether one rank has a special part in the collective.
func (k Kind) Rooted() bool {
	return k == Reduce || k == Broadcast || k == Gather || k == Scatter || k == ReduceValue
}

// Reduces reports whether the collective combines elements with an elem.Op.
func (k Kind) Reduces() bool { return k >= AllReduce && k <= Scan || k == Agree }

// Partitioned reports whether each rank's Part is a piece of a Len-long whole.
func (k Kind) Partitioned() bool { return k == ReduceScatter || k == AllGatherInto }

func (k Kind) sized() bool { return k >= AllReduce && k <= Broadcast || k == AllGatherInto }

// A Desc is what the ranks of a round must agree on, compared with ==.
type Desc struct {
	Kind    Kind
	Elem    elem.Type
	Op      elem.Op
	Atomic  bool
	Stepped bool
	Root    int
	Len     int // in elements, for the kinds in which all ranks know it
	Quorum  int // 0 means every rank
	Step    int64
	Type    string // the Go type, where Elem does not tell it
	Shape   string // a tensor's shape, or the lengths of several buffers
}

func (d Desc) String() string {
	var b strings.Builder
	b.WriteString(d.Kind.String())
	typeName := d.Type
	if typeName == "" && d.Elem.Valid() && d.Kind != Agree {
		typeName = d.Elem.String()
	}
	switch {
	case d.Shape != "":
		fmt.Fprintf(&b, " of %s %s", typeName, d.Shape)
	case d.Kind.sized():
		fmt.Fprintf(&b, " of %d %s", d.Len, typeName)
	case typeName != "":
		fmt.Fprintf(&b, " (%s)", typeName)
	}
	if d.Kind.Reduces() && d.Kind != Agree {
		fmt.Fprintf(&b, ", op %v", d.Op)
	}
	if d.Kind.Rooted() {
		fmt.Fprintf(&b, ", root %d", d.Root)
	}
	if d.Stepped {
		fmt.Fprintf(&b, ", step %d", d.Step)
	}
	if d.Quorum > 0 {
		fmt.Fprintf(&b, ", quorum %d", d.Quorum)
	}
	if d.Atomic && d.Kind != Agree {
		b.WriteString(", atomic")
	}
	return b.String()
}
