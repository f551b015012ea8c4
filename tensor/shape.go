package tensor

import (
	"slices"

	"github.com/troupe-engine/troupe/internal/numeric/dense"
)

// Shape holds the length of each axis, outermost first. A scalar has no axes.
type Shape []int

const (
	// Unknown stands for a length that shape inference cannot tell. A tensor's
	// own shape never has one.
	Unknown = dense.Unknown
	// MaxRank is the most axes that a tensor may have.
	MaxRank = dense.MaxRank
)

// String prints the shape as "[2 3]", with "?" for an unknown length.
func (s Shape) String() string { return dense.Format(s) }

// Equal reports whether the shapes have the same lengths.
func (s Shape) Equal(other Shape) bool { return slices.Equal(s, other) }

// Elements returns the product of the lengths. It fails if one is negative or
// unknown, if the product overflows, or if there are more than MaxRank.
func (s Shape) Elements() (int, error) { return dense.Count(s) }
