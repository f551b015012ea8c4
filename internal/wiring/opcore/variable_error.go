package opcore

import "fmt"

// A VariableError tells which variable of an AssignAll is at fault, so that a
// caller who has names for them can give one.
type VariableError struct {
	Index int
	Err   error
}

func (e *VariableError) Error() string { return fmt.Sprintf("variable %d: %v", e.Index, e.Err) }
func (e *VariableError) Unwrap() error { return e.Err }
