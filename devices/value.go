package devices

import (
	"fmt"
	"slices"
	"strings"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/numeric/dense"
	"github.com/troupe-engine/troupe/internal/wiring/dispatch"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

// A value is a *tensor.Tensor on the host, a *held on a custom or remote
// device, a *spread on a parallel device, or a *variable.
type value = dispatch.Value

// A held is a tensor whose elements the host cannot see.
type held struct {
	spec   ops.Spec
	buffer Buffer           // on a custom device, unless it only describes a variable
	remote *dispatch.Remote // on a remote one, likewise
}

// A spread has a component for each replica, depth first.
type spread struct {
	components []value
	few        [2]value
}

func newSpread(replicas int) *spread {
	s := new(spread)
	s.components = sized(s.few[:], replicas)
	return s
}

// sized returns n elements, which are in room if they fit.
func sized[T any](room []T, n int) []T {
	if n <= len(room) {
		return room[:n]
	}
	return make([]T, n)
}

// componentOf returns what one replica sees of v.
func componentOf(v value, replica int) value {
	if s, ok := v.(*spread); ok {
		return s.components[replica]
	}
	return v
}

func componentsOf(v value) []value {
	switch v := v.(type) {
	case *spread:
		return v.components
	case *variable:
		return componentsOf(v.declared)
	}
	return []value{v}
}

// specOf describes one component. The shape is not a copy.
func specOf(component value) ops.Spec {
	if t, ok := component.(*tensor.Tensor); ok {
		return ops.Spec{DType: t.DType(), Shape: (*dense.Tensor)(t).Shape()}
	}
	return component.(*held).spec
}

// memberValues divides the components of a tensor on d among d's members.
func (d *device) memberValues(components []value) []value {
	values := make([]value, len(d.members))
	for i, m := range d.members {
		values[i] = components[0]
		if m.isParallel() { // a copy, so that one member does not keep the others' tensors alive
			values[i] = &spread{components: slices.Clone(components[:len(m.replicas)])}
		}
		components = components[len(m.replicas):]
	}
	return values
}

func isHeld(component value) bool {
	_, ok := component.(*held)
	return ok
}

func (d *device) Readable(v value) bool {
	if s, ok := v.(*spread); ok {
		return !slices.ContainsFunc(s.components, isHeld)
	}
	return !isHeld(v)
}

func (d *device) Tensor(v value) (*tensor.Tensor, error) {
	switch v := v.(type) {
	case *variable:
		return nil, errNotTensor
	case *spread:
		first := v.components[0].(*tensor.Tensor)
		for i, c := range v.components {
			if t := c.(*tensor.Tensor); t != first && !tensor.Equal(first, t) {
				return nil, errs.Invalid("the tensor on %s has no single value, for %s and %s hold different ones: unpack it",
					d.short, d.replicas[0].short, d.replicas[i].short)
			}
		}
		return first, nil
	}
	return v.(*tensor.Tensor), nil
}

func (d *device) DType(v value) (tensor.DType, error) { return specOf(componentsOf(v)[0]).DType, nil }

func (d *device) Shape(v value) (tensor.Shape, error) {
	components := componentsOf(v)
	first := specOf(components[0]).Shape
	shape := append(tensor.Shape{}, first...)
	for i, c := range components {
		other := specOf(c).Shape
		if len(other) != len(shape) {
			return nil, errs.Invalid("the tensor on %s has no single shape: it is %v on %s and %v on %s",
				d.short, first, d.replicas[0].short, other, d.replicas[i].short)
		}
		for axis, n := range other {
			if n != shape[axis] {
				shape[axis] = tensor.Unknown
			}
		}
	}
	return shape, nil
}

func (d *device) Format(v value) string {
	switch v := v.(type) {
	case *variable:
		return fmt.Sprintf("<variable on %s>", d.short)
	case *held:
		return fmt.Sprintf("<%v on %s>", v.spec, d.short)
	case *spread:
		var items []string
		for i, component := range d.memberValues(v.components) {
			items = append(items, fmt.Sprintf("%s: %s", d.memberName(d.members[i]), d.members[i].Format(component)))
		}
		return "{" + strings.Join(items, ", ") + "}"
	}
	return v.(*tensor.Tensor).String()
}
