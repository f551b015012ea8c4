package ops

import (
	"fmt"

	"github.com/troupe-engine/troupe/tensor"
)

var reserveOp = builtin(func(c *ShapeContext) float64 { return visits(c.inputs) + float64(Attr[int](c.attrs, "rows")) }, Def{
	Name:   enginePrefix + "Reserve",
	Inputs: 1,
	Attrs:  NewAttrs("rows", 0),
	Shape: func(c *ShapeContext) error {
		if rows := Attr[int](c.attrs, "rows"); rows < 0 {
			return fmt.Errorf("cannot reserve %d rows", rows)
		}
		c.SetOutput(0, c.inputs[0])
		return c.checkRows()
	},
	Kernel: func(k *KernelContext) error {
		roomy, err := k.in(0).Reserve(k.budget, Attr[int](k.Attrs(), "rows"))
		k.SetOutput(0, (*tensor.Tensor)(roomy))
		return err
	},
})

// Reserve returns x with room after it for so many more rows, which makes it a cache:
// a [Concat] along axis 0 that starts with it writes only the new rows, and its result has
// the rest of the room. When that runs out, the rows are copied once, and get a quarter more.
//
// No value ever changes, since each sees only its own rows. Only the first Concat
// onto a value gets its room, and any other makes a copy. The room does not follow a value to
// another process or into a file.
func Reserve(d Dispatcher, x Handle, rows int) Handle {
	return apply(d, reserveOp, NewAttrs("rows", rows), x)
}

// appendRows is Concat's kernel for a first input that has room.
func (k *KernelContext) appendRows() error {
	out, rest, err := k.in(0).Extend(k.budget, k.shapes.outputs[0].Shape)
	if err != nil {
		return err
	}
	for i := 1; i < k.NumInputs(); i++ {
		rest = rest[copy(rest, k.in(i).Bytes()):]
	}
	k.SetOutput(0, (*tensor.Tensor)(out))
	return nil
}

func init() { reserveOp.differentiate(passUpstream) }
