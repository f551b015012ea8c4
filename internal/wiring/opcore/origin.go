package opcore

import "strconv"

// An Origin tells where a value came from, in terms that hold in every process
// that runs the same program. It is how a tape finds what a collective belongs to.
type Origin struct {
	// Variable is the variable that the value is, or was taken from.
	Variable *Identity
	// IsVariable says that the handle is the variable's own, and has no value.
	IsVariable bool
	// Round names the collective that gave the value.
	Round string
	// Order sorts the values of one process by when they were made.
	Order [5]uint64
	// Bound says that the value's stream spans processes.
	Bound bool
}

// An Identity names a variable or a round. It never changes.
type Identity struct {
	Name string
	// Spec is the type and shape among which an unnamed variable is numbered.
	Spec string
	// Order sorts the variables of one process by when they were made.
	Order [2]uint64
}

// NamedVariable returns the Identity.Name of a variable that a user has named.
func NamedVariable(name string) string { return "variable " + strconv.Quote(name) }

// KeepsVariable reports whether the outputs of an op count as taken from the
// variable that its first input was.
func (k Kind) KeepsVariable(inputs int) bool {
	return k.UsesVariable() || inputs == 1 && (k == Compute || k == Copy)
}

// Origin returns where h came from, which is the zero Origin if its Node cannot tell.
func (h Handle) Origin() Origin {
	if n, ok := h.node.(interface{ Origin(output int) Origin }); ok {
		return n.Origin(h.output)
	}
	return Origin{}
}
