package loops

import (
	"github.com/troupe-engine/troupe/internal/numeric/cores"
	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/numeric/kernels"
)

// Cast converts in to out's type.
func Cast(p *cores.Pool, out, in Array) {
	switch {
	case out.Type == in.Type:
		copy(out.Data, in.Data)
	case !isHalf(out.Type) || in.Type == elem.Float32:
		Map(p, kernels.Cast(out.Type), out, in)
	case in.Type.Size() < 4: // a float32 holds it exactly
		Map(p, kernels.Cast(elem.Float32), out, in)
	default:
		Map(p, kernels.ToOdd, out, in)
	}
}

var smallScalars = func() (all [elem.Float64 + 1][3]Array) {
	for t := elem.Bool; t.Valid(); t++ {
		for n := range all[t] {
			all[t][n] = Array{Type: t, Data: elem.Alloc(t.Size())}
			Cast(nil, all[t][n], Array{Type: elem.Uint8, Data: []byte{byte(n)}})
		}
	}
	return all
}()

// scalarOf returns 0, 1 or 2 in type t.
func scalarOf(t elem.Type, n int) Array { return smallScalars[t][n] }
