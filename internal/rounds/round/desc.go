package round

import (
	"fmt"
	"strings"

	"github.com/troupe-engine/troupe/internal/numeric/elem"
)

// A Desc is what the ranks of a round must agree on, compared with ==.
type Desc struct {
	Kind    Kind
	Elem    elem.Type
	Op      elem.Op
	Atomic  bool
	Stepped bool
	Root    int
	Len     int // in elements, for the kinds in which all ranks know it
	Quorum  int // 0 means every rank
	Step    int64
	Type    string // the Go type, where Elem does not tell it
	Shape   string // a tensor's shape, or the lengths of several buffers
}

// String describes the call, as the error of a mismatch quotes it.
func (d Desc) String() string {
	var b strings.Builder
	b.WriteString(d.Kind.String())
	typeName := d.Type
	if typeName == "" && d.Elem.Valid() && d.Kind != Agree {
		typeName = d.Elem.String()
	}
	switch {
	case d.Shape != "":
		fmt.Fprintf(&b, " of %s %s", typeName, d.Shape)
	case d.Kind.sized():
		fmt.Fprintf(&b, " of %d %s", d.Len, typeName)
	case typeName != "":
		fmt.Fprintf(&b, " (%s)", typeName)
	}
	if d.Kind.Reduces() && d.Kind != Agree {
		fmt.Fprintf(&b, ", op %v", d.Op)
	}
	if d.Kind.Rooted() {
		fmt.Fprintf(&b, ", root %d", d.Root)
	}
	if d.Stepped {
		fmt.Fprintf(&b, ", step %d", d.Step)
	}
	if d.Quorum > 0 {
		fmt.Fprintf(&b, ", quorum %d", d.Quorum)
	}
	if d.Atomic && d.Kind != Agree {
		b.WriteString(", atomic")
	}
	return b.String()
}
