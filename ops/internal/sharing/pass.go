package sharing

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/troupe-engine/troupe/internal/wiring/opcore"
	"github.com/troupe-engine/troupe/ops"
)

// Labels keeps the labels of a backward pass's rounds apart. The zero value is
// ready to use.
type Labels struct{ uses map[string]int }

// Unique returns label, with a number if it has been used before.
func (l *Labels) Unique(label string) string {
	if l.uses == nil {
		l.uses = map[string]int{}
	}
	if l.uses[label]++; l.uses[label] > 1 {
		return label + " (" + strconv.Itoa(l.uses[label]) + ")"
	}
	return label
}

// WithKey returns attrs with another key.
func WithKey(attrs ops.Attrs, key string) ops.Attrs {
	return opsInside.WithAttr(attrs, opcore.KeyAttr, key)
}

// KeyOf returns the key of a collective or a mark.
func KeyOf(attrs ops.Attrs) string { return ops.Attr[string](attrs, opcore.KeyAttr) }

// Keyed returns a view of d that gives a key to the collectives that span processes.
func Keyed(d ops.Dispatcher, key string) ops.Dispatcher { return keyed{d, key} }

type keyed struct {
	next ops.Dispatcher
	key  string
}

func (k keyed) Dispatch(call ops.Call) []ops.Handle {
	if opsInside.SpansProcesses(call.Op, call.Attrs) {
		call.Attrs = WithKey(call.Attrs, k.key)
	}
	return k.next.Dispatch(call)
}

// A Source is a source of a backward pass, as other processes must see it.
type Source struct {
	Handle ops.Handle
	Origin opcore.Origin
	Varies opcore.Varies
	// Name is what the processes know it by. Match sets that of a variable.
	Name string
	// Unused says that the target does not depend on it in this process.
	Unused bool
	// Direct says that the target depends on it by a path with no collective.
	Direct bool
	// Read is what a variable held when it was used. It is the zero Handle if Unused.
	Read ops.Handle

	twin  bool       // another source is an unnamed variable of the same type and shape
	check ops.Handle // from CheckTensors
}

// Match sorts sources into an order that is the same in every process, and names
// those that a variable is behind.
func Match(sources []*Source) {
	none := new(opcore.Identity)
	slices.SortStableFunc(sources, func(a, b *Source) int {
		x, y := cmp.Or(a.Origin.Variable, none), cmp.Or(b.Origin.Variable, none)
		return cmp.Or(cmp.Compare(x.Name, y.Name), slices.Compare(x.Order[:], y.Order[:]), slices.Compare(a.Origin.Order[:], b.Origin.Order[:]))
	})
	var names Labels
	twins := findTwins(sources)
	for _, s := range sources {
		if v := s.Origin.Variable; v != nil {
			s.Name = names.Unique(v.Name)
			if others, ok := twins[v]; ok {
				if s.twin = true; others > 0 {
					s.Name += " (made after " + strconv.Itoa(others) + " sources of other shapes)"
				}
			}
		}
		if s.Varies != opcore.Nowhere && SumSpansProcesses(s.Varies) {
			s.Name += " along level 0"
		}
	}
}

// findTwins finds the unnamed variables that only their order tells from another
// source. For each it counts the sources of other types or shapes that its stream
// made earlier: if processes differ in that, the order is not to be trusted.
func findTwins(sources []*Source) map[*opcore.Identity]int {
	var unnamed []*opcore.Identity
	for _, s := range sources {
		if v := s.Origin.Variable; v != nil && v.Spec != "" {
			unnamed = append(unnamed, v)
		}
	}
	slices.SortFunc(unnamed, func(a, b *opcore.Identity) int { return slices.Compare(a.Order[:], b.Order[:]) })
	unnamed = slices.Compact(unnamed)
	total := map[string]int{}
	for _, v := range unnamed {
		total[v.Spec]++
	}
	twins, alike, first := map[*opcore.Identity]int{}, map[string]int{}, 0
	for i, v := range unnamed {
		if v.Order[0] != unnamed[first].Order[0] { // another stream's
			first = i
			clear(alike)
		}
		if total[v.Spec] > 1 {
			twins[v] = i - first - alike[v.Spec]
		}
		alike[v.Spec]++
	}
	return twins
}

// A Pass is what one backward pass has to do with other processes. Its rounds
// have keys that say what they belong to, so they meet in any order. Compare then
// finds out whether every process has the same ones.
type Pass struct {
	// Series is an opcore.GradientSeries.
	Series string
	// Target tells how the target counts among the processes.
	Target Target

	labels  Labels
	rounds  []string
	pending []ops.Handle
	verdict ops.Handle
}

// Target tells how the target of a backward pass counts among the processes.
type Target uint8

// The ways in which a target counts.
const (
	ConstantTarget Target = iota // it depends on no source here
	OwnTarget                    // as its sum over the processes
	SharedTarget                 // once
)

// TargetOf returns how a target counts that varies along v.
func TargetOf(v opcore.Varies) Target {
	if v.Has(0) {
		return OwnTarget
	}
	return SharedTarget
}

// Round issues a collective of a gradient rule.
func (p *Pass) Round(d ops.Dispatcher, call ops.Call, label string) []ops.Handle {
	label = p.labels.Unique(label)
	call.Attrs = WithKey(call.Attrs, opcore.GradientKey(p.Series, label))
	outputs := d.Dispatch(call)
	p.rounds, p.pending = append(p.rounds, label), append(p.pending, outputs...)
	return outputs
}

// HasRounds reports whether Round has been called.
func (p *Pass) HasRounds() bool { return len(p.rounds) > 0 }

// Sum is SumOverCopies for a source that Compare was given.
func (p *Pass) Sum(d ops.Dispatcher, g ops.Handle, s *Source) ops.Handle {
	return SumOverCopies(Keyed(d, opcore.GradientKey(p.Series, opcore.SumLabel+s.Name)), s.Checked(d, p.Checked(d, g)), s.Varies)
}

// Checked returns g once Compare has found that the processes agree.
func (p *Pass) Checked(d ops.Dispatcher, g ops.Handle) ops.Handle {
	return ops.After(ops.On(d, g.Device()), g, p.verdict)
}
