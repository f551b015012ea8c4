package round

import "fmt"

// Kind says what a call is. Each kind has a row in the table below, and nothing
// depends on their order.
type Kind uint8

// The kinds of call. The numbers cross processes, so add a kind just before NumKinds.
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

	NumKinds // how many there are
)

// kinds has room for any byte, since another process may send one.
var kinds = [1 << 8]struct {
	name   string // in errors and metrics
	traits traits
}{
	Skip:           {"aborted round", needsStep},
	Barrier:        {"barrier", ordinary},
	AllReduce:      {"all-reduce", ordinary | sized | reduces},
	Reduce:         {"reduce", ordinary | sized | reduces | rooted | allowsQuorum},
	ReduceScatter:  {"reduce-scatter", ordinary | sized | reduces | partitioned},
	Scan:           {"scan", ordinary | sized | reduces},
	Broadcast:      {"broadcast", ordinary | sized | rooted},
	Gather:         {"gather", ordinary | rooted | allowsQuorum},
	AllGather:      {"all-gather", ordinary},
	AllGatherInto:  {"all-gather into a buffer", ordinary | sized | partitioned},
	Scatter:        {"scatter", ordinary | rooted},
	AllToAll:       {"all-to-all", ordinary},
	Transfer:       {"send/receive", observed | needsStep},
	AllReduceValue: {"all-reduce of values", observed | needsStep},
	ReduceValue:    {"reduce of values", observed | needsStep | rooted | allowsQuorum},
	Agree:          {"agree", observed | needsStep | reduces},
	Split:          {"split", observed | needsStep},
	Resync:         {"resync", observed},
	Run:            {"run", 0},
	Open:           {"open", 0},
	Accept:         {"accept", 0},
}

// traits is a set of facts about a kind. The method that reads each one explains it.
type traits uint8

const (
	observed traits = 1 << iota
	needsStep
	holdable
	sized
	reduces
	rooted
	partitioned
	allowsQuorum

	// ordinary is for every collective on slices.
	ordinary = observed | needsStep | holdable
)

func (k Kind) has(t traits) bool { return kinds[k].traits&t != 0 }

// String returns the kind's name, such as "all-reduce".
func (k Kind) String() string {
	if name := kinds[k].name; name != "" {
		return name
	}
	return fmt.Sprintf("kind(%d)", uint8(k))
}

// Observed reports whether calls of the kind appear in metrics, traces and logs.
func (k Kind) Observed() bool { return k.has(observed) }

// NeedsStep reports whether the call is refused to a rank that is out of step.
func (k Kind) NeedsStep() bool { return k.has(needsStep) }

// holdable reports whether a round needs only that all ranks come and agree, so
// that a Table may hold its calls. A partitioned round has its parts checked too.
func (k Kind) holdable() bool { return kinds[k].traits&(holdable|partitioned) == holdable }

// sized reports whether all ranks know the Len.
func (k Kind) sized() bool { return k.has(sized) }

// Reduces reports whether the collective combines elements with an elem.Op.
func (k Kind) Reduces() bool { return k.has(reduces) }

// Rooted reports whether one rank, the Root, has a special part in the collective.
func (k Kind) Rooted() bool { return k.has(rooted) }

// Partitioned reports whether each rank's Part is a piece of a Len-long whole.
func (k Kind) Partitioned() bool { return k.has(partitioned) }

// AllowsQuorum reports whether the round may finish without some ranks. Its root
// then gathers what the others bring, and reduces that if the kind Reduces.
func (k Kind) AllowsQuorum() bool { return k.has(allowsQuorum) }
