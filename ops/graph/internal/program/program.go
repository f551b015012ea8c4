// Package program compiles the nodes that a function has on one device into a
// list of steps, and runs that list on one replica.
//
// Every step goes through its op's own shape rule and kernel. The passes only
// drop steps, reorder them, and choose their memory, so they change no bits.
package program

import (
	"slices"
	"sync"

	"github.com/troupe-engine/troupe/internal/wiring/dispatch"
	"github.com/troupe-engine/troupe/internal/wiring/opcore"
	"github.com/troupe-engine/troupe/internal/wiring/seal"
	"github.com/troupe-engine/troupe/ops"
)

// opsInside is the side of package ops that only this module sees.
var opsInside = ops.Internal(seal.Key{})

// A Source is a program before its passes. It refers to values by number.
type Source struct {
	Values          []Value
	Steps           []Step // each after those that it needs
	Inputs, Outputs []int
}

// A Value is an input, a constant or the output of a step.
type Value struct {
	ops.Spec
	Constant bool // Spec.Value stands for it
}

// A Step is one op.
type Step struct {
	Node           string
	Site           *opcore.Site
	Number         int      // of an unnamed collective, among those of its function
	Call           ops.Call // with no Inputs
	Inputs         []int
	First, Outputs int // its outputs are that many values from First on

	labels   []string // what a gradient's round belongs to
	layout   string   // of the tensors in a merged round
	fused    int      // how many steps, from this one on, can go block by block
	lastUses []int    // the values that no later step needs
	builtin  bool
	level    int // as Replica.Rank takes it
	isRound  bool
}

func (s *Step) traits() *opcore.Traits { return opsInside.Traits(s.Call.Op) }

// is reports whether s runs the built-in op of one of those names.
func (s *Step) is(names ...string) bool {
	return s.traits().Builtin && slices.Contains(names, s.Call.Op.Name())
}

// Builtin returns an op that package ops has registered.
func Builtin(name string) *ops.Op {
	op, err := ops.Lookup(name)
	if err != nil {
		panic(err)
	}
	return op
}

// Add returns the number of a new value.
func (s *Source) Add(spec ops.Spec, constant bool) int {
	s.Values = append(s.Values, Value{spec, constant})
	return len(s.Values) - 1
}

// Options picks the passes.
type Options struct {
	Fold, Fuse, Reuse, Merge bool
	// Replicated says that collectives need rounds.
	Replicated bool
	// Bound says that those rounds span processes.
	Bound bool
}

// A Program is the dispatch.Program.
type Program struct {
	steps           []Step
	inputs, outputs []int
	initial         []slot // the constants
	rounds          []dispatch.Round
	levels          []ops.Call
	short, reuse    bool
	frames          sync.Pool // of those that ended well, with their buffers
}

// Compile uses up source.
func Compile(source Source, o Options) *Program {
	if o.Fold {
		source.fold()
	}
	runs := [][]Step{source.Steps}
	if o.Bound {
		runs = source.phases()
	}
	source.Steps = nil
	for _, run := range runs {
		if o.Merge && o.Replicated {
			source.appendMergingAllReduces(run)
		} else {
			source.Steps = append(source.Steps, run...)
		}
	}
	if o.Fuse {
		source.fuse()
	}
	source.findLastUses()

	p := &Program{steps: source.Steps, inputs: source.Inputs, outputs: source.Outputs, short: source.isShort(), reuse: o.Reuse}
	p.initial = make([]slot, len(source.Values))
	for i, v := range source.Values {
		if v.Constant {
			p.initial[i].tensor = v.Value
		}
	}
	for i := range p.steps {
		s := &p.steps[i]
		traits := s.traits()
		s.builtin = traits.Builtin
		if s.isRound = o.Replicated && traits.Kind == opcore.Collective; s.isRound {
			own := *traits
			own.Layout = s.layout
			p.rounds = append(p.rounds, dispatch.Round{Node: s.Node, ID: dispatch.RoundID{Number: s.Number}, Labels: s.labels, Call: s.Call, Traits: &own})
		} else if traits.Leveled {
			s.level = p.addLevel(s.Call)
		}
	}
	return p
}

func (p *Program) addLevel(call ops.Call) int {
	i := slices.IndexFunc(p.levels, func(other ops.Call) bool { return levelOf(other) == levelOf(call) })
	if i < 0 {
		i, p.levels = len(p.levels), append(p.levels, call)
	}
	return i + 1
}

func levelOf(call ops.Call) int { return ops.Attr[int](call.Attrs, opcore.LevelAttr) }

// Levels has one call for each level along which a node needs its rank.
func (p *Program) Levels() []ops.Call { return p.levels }

// Rounds lists the program's collectives, in the order in which it reaches them.
func (p *Program) Rounds() []dispatch.Round { return p.rounds }

// Short reports whether the program is quick enough to run on the sender of its message.
func (p *Program) Short() bool { return p.short }

// usedLater marks the outputs, as the start of a walk from the last step back.
func (s *Source) usedLater() []bool {
	used := make([]bool, len(s.Values))
	for _, v := range s.Outputs {
		used[v] = true
	}
	return used
}

func (s *Source) findLastUses() {
	used := s.usedLater()
	for i := len(s.Steps) - 1; i >= 0; i-- {
		step := &s.Steps[i]
		note := func(v int) {
			if !used[v] && !s.Values[v].Constant {
				used[v], step.lastUses = true, append(step.lastUses, v)
			}
		}
		for v := step.First; v < step.First+step.Outputs; v++ {
			note(v)
		}
		for _, v := range step.Inputs {
			note(v)
		}
	}
}

// The most that a program may hold, and still run on a sender.
const (
	shortSteps    = 16
	shortElements = 128
)

func (s *Source) isShort() bool {
	if len(s.Steps) > shortSteps {
		return false
	}
	total := 0
	for _, step := range s.Steps {
		most := work(s.Values[step.First].Spec, shortElements)
		for _, v := range step.Inputs {
			most = max(most, work(s.Values[v].Spec, shortElements))
		}
		if total += most; !step.traits().Builtin {
			return false
		}
	}
	return total <= shortElements
}

// work counts elements up to just past limit, which is also the answer if the
// shape is not known. An empty axis counts as one, for kernels loop over the rest.
func work(spec ops.Spec, limit int) int {
	if !spec.Known() {
		return limit + 1
	}
	n := 1
	for _, length := range spec.Shape {
		if length = max(length, 1); length > limit/n {
			return limit + 1
		}
		n *= length
	}
	return n
}
