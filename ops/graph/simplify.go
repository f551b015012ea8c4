package graph

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/troupe-engine/troupe/internal/wiring/opcore"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

// This file holds the passes that need to know no device.

// maxCompared is the most elements by which two constants are found equal.
// Larger ones are equal only if they are one tensor.
const maxCompared = 256

// A selection is the ops of a function that will run.
type selection struct {
	ops []*Node
	// twins holds, at a node's first number, the earlier one that stands for it.
	twins []*Node
}

func (s *selection) resolve(v value) value {
	if twin := s.twins[v.node.first]; twin != nil {
		v.node = twin
	}
	return v
}

// simplify keeps, on a bound stream, every collective that has a key: another
// process may need its round, whatever this one does with the result.
func (f *Function) simplify(bound bool) *selection {
	pinned := func(n *Node) bool { return bound && n.key() != "" }
	s := &selection{ops: slices.DeleteFunc(f.Nodes(), (*Node).isParam), twins: make([]*Node, f.values)}
	if f.settings.off&Prune == 0 {
		s.prune(append(f.Kept(), slices.DeleteFunc(f.Nodes(), func(n *Node) bool { return !pinned(n) })...))
	}
	if f.settings.off&Deduplicate == 0 {
		s.deduplicate(pinned)
	}
	return s
}

func (s *selection) prune(kept []*Node) {
	needed := make([]bool, len(s.twins))
	for _, n := range kept {
		needed[n.first] = true
	}
	for _, n := range slices.Backward(s.ops) {
		for _, in := range n.inputs {
			needed[in.node.first] = needed[in.node.first] || needed[n.first]
		}
	}
	s.ops = slices.DeleteFunc(s.ops, func(n *Node) bool { return !needed[n.first] })
}

func (s *selection) deduplicate(pinned func(*Node) bool) {
	type signature struct {
		op             *ops.Op
		device, detail string
	}
	seen := make(map[signature]*Node, len(s.ops))
	var detail []byte
	s.ops = slices.DeleteFunc(s.ops, func(n *Node) bool {
		if n.traits().Stateful || pinned(n) {
			return false
		}
		detail = binary.AppendUvarint(detail[:0], uint64(len(n.inputs)))
		for _, in := range n.inputs {
			detail = binary.AppendUvarint(detail, uint64(s.resolve(in).number()))
		}
		for name, v := range n.attrs.All() {
			if name == opcore.KeyAttr && n.traits().Kind == opcore.Collective {
				continue // it matters only to those that are pinned
			}
			if t, ok := v.(*tensor.Tensor); ok && t.Len() > maxCompared {
				v = fmt.Sprintf("%p", t)
			}
			detail = appendAttr(detail, name, v)
		}
		key := signature{n.op, n.device, string(detail)}
		if s.twins[n.first] = seen[key]; s.twins[n.first] == nil {
			seen[key] = n
		}
		return s.twins[n.first] != nil
	})
}
