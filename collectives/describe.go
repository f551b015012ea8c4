package collectives

import (
	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/rounds/round"
)

// The collectives share these steps of describing a call.

// beginWith is begin for a call that carries elements.
func beginWith[T Element](r *Rank, kind round.Kind, src []T, opts []Option) (*call, error) {
	c, err := r.begin(kind, opts)
	if err != nil {
		return nil, err
	}
	describeElement[T](&c.Desc)
	c.Src = elem.Bytes(src)
	return c, nil
}

// beginReduction is beginWith for a call that combines them.
func beginReduction[T Element](r *Rank, kind round.Kind, src []T, op Op, opts []Option) (*call, error) {
	c, err := beginWith(r, kind, src, opts)
	if err != nil {
		return nil, err
	}
	c.Op, c.Len = elem.Op(op), len(src)
	c.refuse(c.Op.CheckAs(c.Elem, c.Type))
	return c, nil
}

// setDst gives c a dst that is as long as its src.
func (c *call) setDst(dst []byte) {
	c.Dst = dst
	c.refuse(checkPair(dst, c.Src, c.Elem.Size()))
}

func (c *call) setRoot(root, size int) {
	c.Root = root
	c.refuse(checkPeer("root", root, size))
}
