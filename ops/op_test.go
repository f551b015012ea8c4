package ops_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/internal/testkit/enginetest"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

// passThrough is a correct definition, for tests to spoil.
func passThrough(name string) ops.Def {
	return ops.Def{
		Name:   name,
		Inputs: 1,
		Attrs:  ops.NewAttrs("n", 1, "axes", []int{0}),
		Shape: func(c *ops.ShapeContext) error {
			c.SetOutput(0, c.Input(0))
			return nil
		},
		Kernel: func(k *ops.KernelContext) error {
			k.SetOutput(0, k.Input(0))
			return nil
		},
	}
}

func TestABadDefinitionIsRefused(t *testing.T) {
	f := enginetest.New(t)
	for text, spoil := range map[string]func(*ops.Def){
		"name":       func(d *ops.Def) { d.Name = "" },
		"-2 inputs":  func(d *ops.Def) { d.Inputs = -2 },
		"-1 outputs": func(d *ops.Def) { d.Outputs = -1 },
		"shape rule": func(d *ops.Def) { d.Shape = nil },
		"kernel":     func(d *ops.Def) { d.Kernel = nil },
		"no value":   func(d *ops.Def) { d.Attrs = ops.NewAttrs("n") },
	} {
		def := passThrough("Spoiled")
		spoil(&def)
		_, err := ops.NewOp(def)
		f.Is(err, troupe.ErrInvalidArgument, text)
	}
	_, err := ops.Register(passThrough("Add"))
	f.Is(err, troupe.ErrAlreadyExists, "Add")
}

func TestARuleOrKernelThatBreaksItsWordFailsTheOp(t *testing.T) {
	f := enginetest.New(t)
	for text, spoil := range map[string]func(*ops.Def){
		"no element type": func(d *ops.Def) { d.Shape = func(*ops.ShapeContext) error { return nil } },
		"did not give":    func(d *ops.Def) { d.Kernel = func(*ops.KernelContext) error { return nil } },
		"the shape rule said": func(d *ops.Def) {
			d.Kernel = func(k *ops.KernelContext) error { k.SetOutput(0, tensor.Scalar(true)); return nil }
		},
		"not int8": func(d *ops.Def) {
			d.Kernel = func(k *ops.KernelContext) error { _, err := ops.Output[int8](k, 0); return err }
		},
	} {
		def := passThrough("Spoiled")
		spoil(&def)
		op, err := ops.NewOp(def)
		f.OK(err)
		f.Fails(ops.Apply(f.S, op, ops.Attrs{}, enginetest.M(f.S))[0], troupe.ErrInvalidArgument, "Spoiled", text)
	}
}

func TestAttributesAreCheckedAndDefaultsFilledIn(t *testing.T) {
	f := enginetest.New(t)
	op, err := ops.NewOp(passThrough("Pass"))
	f.OK(err)
	x := enginetest.M(f.S)
	for text, attrs := range map[string]ops.Attrs{
		`no attribute "m"`: ops.NewAttrs("m", 1),
		"int, not string":  ops.NewAttrs("n", "1"),
		"twice":            ops.NewAttrs("n", 1, "n", 2),
		"must be a string": ops.NewAttrs(1, 1),
		"cannot be of":     ops.NewAttrs("n", struct{}{}),
	} {
		f.Fails(ops.Apply(f.S, op, attrs, x)[0], troupe.ErrInvalidArgument, text)
	}
	call := ops.Call{Op: op, Attrs: ops.NewAttrs("n", 7), Inputs: []ops.Handle{x}}
	f.OK(call.Check())
	ops.Attr[[]int](call.Attrs, "axes")[0] = 9
	if got := fmt.Sprint(call.Attrs, maps.Collect(call.Attrs.All())); got != "{n=7 axes=[0]} map[axes:[0] n:7]" {
		t.Error(got)
	}
}

func TestAnOpMayHaveSeveralOutputsOnEachReplica(t *testing.T) {
	f := enginetest.New(t)
	swap, err := ops.NewOp(ops.Def{
		Name: "Swap", Inputs: 2, Outputs: 2,
		Shape: func(c *ops.ShapeContext) error {
			c.SetOutput(0, c.Input(1))
			c.SetOutput(1, c.Input(0))
			return nil
		},
		Kernel: func(k *ops.KernelContext) error {
			k.SetOutput(0, k.Input(1))
			k.SetOutput(1, k.Input(0))
			return nil
		},
	})
	f.OK(err)
	out := ops.Apply(f.S, swap, ops.Attrs{}, enginetest.Nums(f.SP, 1, 2), enginetest.Num(f.S, 5))
	f.Holds(ops.Sub(f.S, out[0], out[1]), "{4, 3}")
}

type dispatcherFunc func(ops.Call) []ops.Handle

func (f dispatcherFunc) Dispatch(call ops.Call) []ops.Handle { return f(call) }

func TestEveryKindOfOpPassesThroughTheDispatcher(t *testing.T) {
	f := enginetest.New(t)
	var names []string
	d := dispatcherFunc(func(call ops.Call) []ops.Handle {
		names = append(names, call.Op.Name())
		return f.SP.Dispatch(call)
	})
	x := ops.Copy(d, enginetest.Num(d, 1), "CPU:2")
	assigned := ops.NewVariable(d, tensor.Float32).Assign(d, ops.Pack(d, x, x))
	f.Holds(ops.Unpack(d, ops.Broadcast(d, assigned, 0), 2)[1], "1")
	if !slices.Equal(names, []string{"Const", "Copy", "CreateVariable", "Pack", "AssignVariable", "Broadcast", "Unpack"}) {
		t.Error(names)
	}
	f.Fails(ops.Neg(dispatcherFunc(func(ops.Call) []ops.Handle { return nil }), x), troupe.ErrInvalidArgument, "0 handles")
}

func TestInferenceLeavesOpenWhatDependsOnTheReplicas(t *testing.T) {
	of := func(shape ...int) ops.Spec { return ops.Spec{DType: tensor.Float32, Shape: shape} }
	for _, c := range []struct {
		op     string
		attrs  ops.Attrs
		inputs []ops.Spec
		want   string
	}{
		{"Pack", ops.Attrs{}, []ops.Spec{of(2, 3), of(2, 4)}, "[float32[2 ?]]"},
		{"Pack", ops.Attrs{}, []ops.Spec{of(2), of(), of(2)}, "[float32[...]]"},
		{"Unpack", ops.NewAttrs("count", 2), []ops.Spec{of(3)}, "[float32[3] float32[3]]"},
		{"Split", ops.NewAttrs("axis", -1), []ops.Spec{of(2, 4)}, "[float32[2 ?]]"},
		{"Join", ops.Attrs{}, []ops.Spec{of(2, 4)}, "[float32[? 4]]"},
		{"AllGather", ops.Attrs{}, []ops.Spec{of(2, 4)}, "[float32[? 4]]"},
		{"AllReduce", ops.Attrs{}, []ops.Spec{of(2, 4)}, "[float32[2 4]]"},
		{"CreateVariable", ops.NewAttrs("shape", []int{4, 2}, "sharded", true), nil, "[float32[? 2]]"},
		{"AssignAddVariable", ops.Attrs{}, []ops.Spec{of(tensor.Unknown), of(3)}, "[float32[3]]"},
	} {
		op, errLookup := ops.Lookup(c.op)
		got, err := op.Infer(c.attrs, c.inputs...)
		if err = errors.Join(errLookup, err); err != nil || fmt.Sprint(got) != c.want {
			t.Errorf("%s: got %v and the error %v, want %s", c.op, got, err, c.want)
		}
	}
}
