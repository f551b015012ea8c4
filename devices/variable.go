package devices

import (
	"slices"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/wiring/dispatch"
	"github.com/troupe-engine/troupe/internal/wiring/opcore"
)

var (
	errNotTensor  = errs.Invalid("the handle is a variable's, and has no value: read the variable")
	errUnassigned = errs.New(errs.FailedPrecondition, "the variable has never been assigned")
	errDestroyed  = errs.New(errs.NotFound, "the variable has been destroyed")
)

// A variable belongs to the actor of its device.
//
// Replicas never change a value: they compute the next one, and the actor swaps
// it in when all have succeeded. So a read is a snapshot that waits for nobody,
// and a failed update has nothing to undo.
type variable struct {
	declared value                 // an *opaqueValue with no buffer for each replica; never changes
	packed   map[*device]*variable // set for a packed handle, which has no value of its own

	current   value
	destroyed bool
	writer    *job
	waiting   []*job // to write; at most one for each stream
}

// declaration returns the description that a CreateVariable's rule has made.
func declaration(r dispatch.Runner) *opaqueValue {
	defer r.End()
	return &opaqueValue{spec: r.Specs()[0]}
}

func (j *job) writesVariable() bool {
	return (j.variable != nil || j.assignment != nil) && j.traits.Kind.WritesVariables()
}

// acquire makes j the writer of v, or else queues it and reports false.
func (v *variable) acquire(j *job) bool {
	if v.writer != nil && v.writer != j {
		v.waiting = append(v.waiting, j)
		return false
	}
	v.writer = j
	return true
}

// release undoes acquire for a job that has ended, and lets the next writer run.
func (v *variable) release(j *job) {
	if v.writer != j {
		v.waiting = slices.DeleteFunc(v.waiting, func(other *job) bool { return other == j })
		return
	}
	if v.writer = nil; len(v.waiting) == 0 {
		return
	}
	// If the next has ended too, its own commitWrite is still to come.
	v.writer, v.waiting[0], v.waiting = v.waiting[0], nil, v.waiting[1:]
	if a := v.writer.assignment; a != nil {
		if a.awaited--; a.awaited > 0 {
			return
		}
	}
	v.writer.messages[0].send()
}

// admit reports whether j may run now, and then puts in the place of its first
// input what the replicas see of v. Otherwise j has failed, or waits its turn.
func (v *variable) admit(j *job) bool {
	kind := j.traits.Kind
	if j.writesVariable() && !v.acquire(j) {
		return false
	}
	switch {
	case v.destroyed:
		j.fail(j.explain(errDestroyed))
	case kind == opcore.AssignVariable || kind == opcore.DestroyVariable:
		j.inputs[0] = v.declared
		return true
	case v.current == nil:
		j.fail(j.explain(errUnassigned))
	default:
		j.inputs[0] = v.current
		return true
	}
	return false
}

// handle swaps in the new values if the job has succeeded, and frees its variables.
func (m *commitWrite) handle() {
	j := (*job)(m)
	variables, values := []*variable{j.variable}, j.outputs
	if a := j.assignment; a != nil {
		variables, values = a.variables, a.values
	}
	commit := j.live() && j.claim()
	for i, v := range variables {
		switch {
		case commit && j.traits.Kind == opcore.DestroyVariable:
			v.current, v.destroyed = nil, true
		case commit:
			v.current = values[i]
		}
		v.release(j)
	}
	if commit {
		j.finish()
	}
}
