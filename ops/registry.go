package ops

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/wiring/opcore"
)

// enginePrefix begins the name of every built-in op that the first release did not
// have, so that it takes no name that a program gave to an op of its own.
const enginePrefix = "troupe."

var registry = struct {
	sync.RWMutex
	ops map[string]*Op
}{ops: map[string]*Op{}}

// Register is [NewOp], and also lets [Lookup] find the op anywhere in the
// process. A name that is taken is an already-exists error.
//
// Avoid names that start with "troupe.", which is where new built-in ops go. An op
// that has the name of one of those takes its place in [Lookup]. The built-in op
// can then neither be saved in a graph nor run on a worker.
func Register(def Def) (*Op, error) {
	op, err := NewOp(def)
	if err != nil {
		return nil, err
	}
	registry.Lock()
	defer registry.Unlock()
	if old := registry.ops[def.Name]; old != nil && !(old.traits.Builtin && strings.HasPrefix(def.Name, enginePrefix)) {
		return nil, errs.New(errs.AlreadyExists, "an op named %q is already registered", def.Name)
	}
	registry.ops[def.Name] = op
	return op, nil
}

// Lookup returns a built-in or registered op, or a not-found error.
func Lookup(name string) (*Op, error) {
	registry.RLock()
	defer registry.RUnlock()
	if op := registry.ops[name]; op != nil {
		return op, nil
	}
	return nil, errs.New(errs.NotFound, "no op is named %q", name)
}

// Names lists the built-in and registered ops, sorted.
func Names() []string {
	registry.RLock()
	defer registry.RUnlock()
	return slices.Sorted(maps.Keys(registry.ops))
}

// builtin registers one of this package's ops. Its kernel must never block.
func builtin(c cost, def Def) *Op { return special(opcore.Compute, c, def) }

// special is builtin for an op that the engine treats in a way of its own.
func special(kind opcore.Kind, c cost, def Def) *Op {
	op, err := Register(def)
	if err != nil {
		panic(err)
	}
	op.cost, op.traits.Kind, op.traits.Builtin = c, kind, true
	op.traits.Varies = nil // a variable's values vary as the variable does
	op.traits.Leveled = def.Attrs.get(opcore.LevelAttr) != nil
	if def.Attrs.get("dtype") != nil {
		op.traits.Half = halfByAttr
	}
	return op
}
