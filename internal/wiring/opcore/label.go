package opcore

// FunctionLabel stands in metrics for every graph function.
const FunctionLabel = "function"

// Label returns what stands in metrics for the op of that name: never a word
// that a user chose.
func (t *Traits) Label(name string) string {
	switch {
	case t.Kind == Function || t.Kind == Program:
		return FunctionLabel
	case t.Builtin:
		return name
	}
	return "custom"
}
