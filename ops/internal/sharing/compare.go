package sharing

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/wiring/opcore"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

// A summary is what a process tells the others of its backward pass.
type summary struct {
	Target  Target
	Rounds  []string // sorted
	Sources []string // those whose sums span processes
	Unused  []string `json:",omitempty"`
	Direct  []string `json:",omitempty"` // only for a SharedTarget
}

// Compare ends the rounds of the rules, and takes the pass's turn in its series.
// It needs a bound stream, and sources that Match has sorted. The result tells for
// each source whether any process uses it. It fails in every process if their
// passes differ, or if one of them gives a handle in needs that has failed.
func (p *Pass) Compare(d ops.Dispatcher, sources []*Source, needs ...ops.Handle) ops.Handle {
	own := summary{Target: p.Target, Rounds: slices.Sorted(slices.Values(p.rounds))}
	for _, s := range sources {
		if own.Sources = append(own.Sources, s.Name); s.Unused {
			own.Unused = append(own.Unused, s.Name)
		} else if s.Direct && p.Target == SharedTarget {
			own.Direct = append(own.Direct, s.Name)
		}
	}
	encoded, _ := json.Marshal(own) // which has only strings and a number
	text, err := tensor.Wrap(encoded, len(encoded))
	unplaced, d := d, ops.On(d, "CPU:0")
	mine := ops.Const(d, text)
	if err != nil {
		mine = ops.Fail(d, err)
	} else if len(needs) > 0 {
		mine = ops.After(d, mine, needs...)
	}
	all := ops.AllGather(Keyed(d, opcore.GradientKey(p.Series, "")), mine)
	p.verdict = ops.Apply(d, compareOp, ops.Attrs{}, all)[0]
	if len(p.pending) > 0 {
		p.verdict = ops.Apply(d, guardOp, ops.Attrs{}, slices.Insert(p.pending, 0, p.verdict)...)[0]
	}
	p.pending = nil
	CheckTensors(unplaced, sources, func(s *Source) string { return s.Handle.Device() },
		func(names []string) string { return opcore.GradientKey(p.Series, "the checksum of "+names[0]) }, p.verdict)
	return p.verdict
}

// These ops run only on a bound stream, so no graph holds them.
var (
	compareOp = unregistered(ops.Def{
		Name: "Gradient", Inputs: 1, NoGradient: true,
		Shape: func(c *ops.ShapeContext) error {
			c.SetOutput(0, ops.Spec{DType: tensor.Bool, Shape: tensor.Shape{tensor.Unknown}})
			return nil
		},
		Kernel: func(k *ops.KernelContext) error {
			used, err := compare(k.Input(0).AppendBytes(nil))
			if err != nil {
				return err
			}
			flags, err := tensor.Wrap(used, len(used))
			k.SetOutput(0, flags)
			return err
		},
	})
	guardOp = mark(ops.Def{Name: "Gradient", Inputs: ops.Variadic, NoGradient: true})
)

func init() { opsInside.Traits(guardOp).Guards = true }

// compare takes the summaries of all processes, one after another.
func compare(text []byte) (used []bool, err error) {
	var first, reference summary
	referenceAt := -1 // the first process whose target depends on a source
	for process := 0; len(text) > 0; process++ {
		var s summary
		decoder := json.NewDecoder(bytes.NewReader(text))
		if err := decoder.Decode(&s); err != nil {
			return nil, errs.New(errs.Internal, "the summary of a backward pass is damaged: %w", err)
		}
		if process == 0 {
			first, used = s, make([]bool, len(s.Sources))
		}
		if referenceAt < 0 && s.Target != ConstantTarget {
			reference, referenceAt = s, process
		}
		if err := first.sameRounds(&s, process); err != nil {
			return nil, err
		}
		if err := reference.sameTarget(&s, referenceAt, process); err != nil {
			return nil, err
		}
		unused := setOf(s.Unused)
		for i, name := range s.Sources {
			used[i] = used[i] || !unused[name]
		}
		// As a rule all are equal, and one is enough to read.
		this := text[:decoder.InputOffset()]
		for text = text[len(this):]; bytes.HasPrefix(text, this); process++ {
			text = text[len(this):]
		}
	}
	return used, nil
}

// sameRounds is for the summary of process 0.
func (s *summary) sameRounds(other *summary, process int) error {
	if how := difference(s.Sources, other.Sources, 0, process); how != "" {
		return disagree("the processes ask for the gradients of different shared sources: %s. "+
			"Unnamed variables match by their order of creation, and tapes by the order of their Gradient calls: see ops.Named and autodiff.Key", how)
	}
	if how := difference(s.Rounds, other.Rounds, 0, process); how != "" {
		return disagree("the processes' backward passes have different collectives: %s. Every process's target must depend on the same ones", how)
	}
	return nil
}

// sameTarget catches a target that is shared by construction in one process, and
// so has been divided by their number, though the others compute something else.
func (s *summary) sameTarget(other *summary, at, process int) error {
	const advice = "To add up targets that differ, make each depend on something that is not shared, or all-reduce them"
	switch {
	case s.Target == ConstantTarget || other.Target == ConstantTarget:
	case s.Target == other.Target:
		if how := difference(s.Direct, other.Direct, at, process); how != "" {
			return disagree("the target is shared, but the processes compute it from different sources: %s. %s", how, advice)
		}
	case s.Target == SharedTarget:
		return disagree("the target is shared in process %d, but not in process %d. %s", at, process, advice)
	default:
		return disagree("the target is shared in process %d, but not in process %d. %s", process, at, advice)
	}
	return nil
}

func disagree(format string, args ...any) error { return errs.New(errs.Mismatch, format, args...) }

// difference says what each of two processes has and the other lacks, or is "".
func difference(a, b []string, processA, processB int) string {
	const most = 8
	var parts []string
	only := func(these, others []string, has, lacks int) {
		known := setOf(others)
		extra := slices.DeleteFunc(slices.Clone(these), func(name string) bool { return known[name] })
		if n := len(extra); n > most {
			extra = append(extra[:most], fmt.Sprintf("and %d more", n-most))
		}
		if len(extra) > 0 {
			parts = append(parts, fmt.Sprintf("process %d has %s, which process %d lacks", has, strings.Join(extra, ", "), lacks))
		}
	}
	only(a, b, processA, processB)
	only(b, a, processB, processA)
	return strings.Join(parts, "; ")
}

func setOf(names []string) map[string]bool {
	set := make(map[string]bool, len(names))
	for _, name := range names {
		set[name] = true
	}
	return set
}
