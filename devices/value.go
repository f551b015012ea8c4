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

// A value is a *tensor.Tensor on the host, an *opaqueValue on a custom or
// remote device, a *parallelValue on a parallel device, or a *variable.
type value = dispatch.Value

// An opaqueValue is a tensor whose elements the host cannot see.
type opaqueValue struct {
	spec   ops.Spec
	buffer Buffer           // on a custom device, unless it only describes a variable
	remote *dispatch.Remote // on a remote one, likewise
}

// sized returns n elements, which are in room if they fit.
func sized[T any](room []T, n int) []T {
	if n <= len(room) {
		return room[:n]
	}
	return make([]T, n)
}

// specOf describes one component. The shape is not a copy.
func specOf(component value) ops.Spec {
	if t, ok := component.(*tensor.Tensor); ok {
		return ops.Spec{DType: t.DType(), Shape: (*dense.Tensor)(t).Shape()}
	}
	return component.(*opaqueValue).spec
}

func isOpaque(component value) bool {
	_, ok := component.(*opaqueValue)
	return ok
}

func (d *device) Readable(v value) bool {
	if s, ok := v.(*parallelValue); ok {
		return !slices.ContainsFunc(s.components, isOpaque)
	}
	return !isOpaque(v)
}

func (d *device) Tensor(v value) (*tensor.Tensor, error) {
	switch v := v.(type) {
	case *variable:
		return nil, errNotTensor
	case *parallelValue:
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
	case *opaqueValue:
		return fmt.Sprintf("<%v on %s>", v.spec, d.short)
	case *parallelValue:
		var items []string
		for i, component := range d.memberValues(v.components) {
			items = append(items, fmt.Sprintf("%s: %s", d.memberName(d.members[i]), d.members[i].Format(component)))
		}
		return "{" + strings.Join(items, ", ") + "}"
	}
	return v.(*tensor.Tensor).String()
}
