package graph

import (
	"math"
	"strconv"

	"github.com/troupe-engine/troupe/internal/wiring/opcore"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/ops/internal/sharing"
)

// root follows v back through the ops whose outputs count as taken from the same
// variable as their first input.
func (v value) root() value {
	for !v.node.isParam() && v.node.traits().Kind.KeepsVariable(len(v.node.inputs)) {
		v = v.node.inputs[0]
	}
	return v
}

// origin tells where v came from. given stands for its root if that is a
// parameter, and may be the zero Handle. An argument that is no variable's goes by
// its place in the function, and not by when the caller made it.
func (v value) origin(given ops.Handle) opcore.Origin {
	root := v.root()
	o := opcore.Origin{Order: [5]uint64{math.MaxUint64, uint64(root.number())}, IsVariable: !v.node.isParam() && v.node.traits().Kind.GivesVariable()}
	if root.node.isParam() {
		outer := opcore.Handle(given).Origin()
		if o.Variable = outer.Variable; root.node.captured != (ops.Handle{}) {
			o.Order = outer.Order
		}
	} else if root.node.traits().Kind == opcore.CreateVariable {
		if name := ops.Attr[string](root.node.attrs, opcore.NameAttr); name != "" {
			o.Variable = &opcore.Identity{Name: opcore.NamedVariable(name)}
		}
	}
	o.Order[len(o.Order)-1] = uint64(v.number())
	return o
}

// Origin lets a tape tell what a value stands for in other processes.
func (t *traced) Origin(output int) opcore.Origin {
	v := value{(*Node)(t), output}
	o := v.origin(v.root().node.captured)
	if t.turn > 0 {
		o.Round = "op " + strconv.Itoa(t.turn)
		if key := sharing.KeyOf(t.attrs); key != "" {
			o.Round = key + " #" + strconv.Itoa(t.turn)
		}
	}
	return o
}
