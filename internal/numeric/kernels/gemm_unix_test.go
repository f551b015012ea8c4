//go:build unix

package kernels

import "testing"

func TestProductsReadNothingPastTheirOperands(t *testing.T) {
	eachVariant(t, func(t *testing.T) {
		rng := newRand()
		place := func(data []byte, _ int) []byte { return atPageEnd(t, data) }
		for _, types := range mixes {
			for _, s := range [][3]int{{5, 1, 9}, {13, 43, 9}, {5, 64, 3}, {13, 77, 9}, {7, 5, leastDot + 1}, {4, 1, leastDot + 7}} {
				p := newProduct(rng, types, s[0], s[1], s[2])
				want, bounds := p.model()
				for layout := range 4 {
					wantWithin(t, "C", p.run(t, layout, 0, place), want, bounds)
				}
			}
		}
	})
}
