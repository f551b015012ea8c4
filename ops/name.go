package ops

import (
	"slices"
	"strings"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/wiring/opcore"
)

// Key names a collective, so that processes may issue their collectives in
// different orders. On a stream that is bound to a node, the n-th collective with
// a key meets the other processes' n-th with that key, op by op or in a function.
// So a key can be used again in every step. On any other stream it changes nothing.
//
// The empty key leaves the collective unnamed. A key has at most 1,024 bytes, and
// those that start with "troupe." are Troupe's own.
func Key(key string) ReplicaOption { return ReplicaOption{key: key} }

// keyOf returns the key, if any, that opts give to op.
func keyOf(op *Op, opts []ReplicaOption) (key string, err error) {
	for _, o := range opts {
		switch {
		case o.key == "":
			continue
		case op.traits.Kind != opcore.Collective:
			return "", errs.Invalid("%s takes no key, for it is not a collective", op.Name())
		case key != "":
			return "", errs.Invalid("%s takes at most one key, and got %.80q and %.80q", op.Name(), key, o.key)
		case len(o.key) > opcore.MaxNameBytes:
			return "", errs.Invalid("%s: the key has %d bytes, and the limit is %d", op.Name(), len(o.key), opcore.MaxNameBytes)
		case strings.HasPrefix(o.key, opcore.ReservedPrefix):
			return "", errs.Invalid("%s: the key %q starts with %q, as only Troupe's own may", op.Name(), o.key, opcore.ReservedPrefix)
		}
		key = o.key
	}
	return key, nil
}

// Named returns a view of d that gives a name to the variable made through it,
// and passes other ops on as they are:
//
//	w := ops.NewVariable(ops.Named(s, "layer1.weights"), tensor.Float32, 784, 10)
//
// When a gradient is summed over processes, variables of one name are matched,
// and errors quote the name. Unnamed ones of one type and shape are matched by the
// order in which their stream made them. A name has at most 1,024 bytes, and an
// empty one is none.
func Named(d Dispatcher, name string) Dispatcher { return named{d, name} }

type named struct {
	next Dispatcher
	name string
}

func (n named) Dispatch(call Call) []Handle {
	if call.Op == createVariableOp && Attr[string](call.Attrs, opcore.NameAttr) == "" {
		call.Attrs = call.Attrs.with(opcore.NameAttr, n.name)
	}
	return dispatch(n.next, &call)
}

// with returns a copy of a in which name has that value.
func (a Attrs) with(name string, value any) Attrs {
	if a.err() != nil {
		return a
	}
	list := slices.Clone(a.list)
	if i := slices.IndexFunc(list, func(at attr) bool { return at.name == name }); i >= 0 {
		list[i].value = value
		return Attrs{list}
	}
	return Attrs{append(list, attr{name, value})}
}
