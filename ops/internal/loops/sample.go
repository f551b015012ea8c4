package loops

import (
	"math"
	"slices"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/numeric/kernels"
)

// Sample picks a class from each row of logits. The other inputs have a float for each row, or one for all.
func Sample(out, logits, temperatures, topPs, draws Array) error {
	classes := logits.Shape[len(logits.Shape)-1]
	room, s := borrow[float64](2*classes + 3)
	defer s.release()
	weights, spare, settings := room[:classes], room[classes:2*classes], room[2*classes:]
	for row := range out.count() {
		for i, a := range [...]Array{temperatures, topPs, draws} {
			Cast(nil, float64sOf(settings[i:i+1]), a.part(row%a.count(), 1))
		}
		temperature, topP, draw := settings[0], settings[1], settings[2]
		x, largest := logits.part(row*classes, classes), settings[:1]
		foldBlocks(nil, elem.Max, float64sOf(largest), x, classes, 1)
		switch {
		case !(temperature >= 0) || math.IsInf(temperature, 0):
			return errs.Invalid("row %d: the temperature must be finite and not negative, not %v", row, temperature)
		case !(topP >= 0 && topP <= 1):
			return errs.Invalid("row %d: top-p must be from 0 to 1, not %v", row, topP)
		case !(draw >= 0 && draw < 1):
			return errs.Invalid("row %d: the draw must be in [0, 1), not %v", row, draw)
		case largest[0]-largest[0] != 0:
			return errs.Invalid("row %d: the largest logit is %v", row, largest[0])
		}
		if Cast(nil, float64sOf(weights), x); temperature == 0 {
			values[int64](out)[row] = int64(slices.Index(weights, largest[0]))
			continue
		}
		all := float64sOf(weights)
		Map(nil, kernels.Sub, all, all, float64sOf(largest))
		settings[0] = temperature
		Map(nil, kernels.Div, all, all, float64sOf(settings[:1]))
		Map(nil, kernels.Exp, all, all)
		if topP < 1 {
			keepNucleus(weights, spare, topP)
		}
		values[int64](out)[row] = int64(classAt(weights, draw))
	}
	return nil
}

func sumOf(weights []float64) (total float64) {
	for _, w := range weights {
		total += w
	}
	return total
}

// keepNucleus zeroes all but the fewest heaviest weights that reach a share of the total. Of equal ones it keeps the first.
func keepNucleus(weights, spare []float64, share float64) {
	total := sumOf(weights)
	// The weights under this floor add up to less than what is left out, so they need no sorting.
	heavy, floor := spare[:0], (1-share)*total/float64(2*len(weights))
	for _, w := range weights {
		if w >= floor {
			heavy = append(heavy, w)
		}
	}
	slices.Sort(heavy)
	cut := len(heavy) - 1
	for sum := heavy[cut]; sum < share*total && cut > 0; sum += heavy[cut] {
		cut--
	}
	least, ties := heavy[cut], 0
	for cut+ties < len(heavy) && heavy[cut+ties] == least {
		ties++
	}
	for i, w := range weights {
		if w == least && ties > 0 {
			ties--
		} else if w <= least {
			weights[i] = 0
		}
	}
}

// classAt returns the first class at which the running sum exceeds a fraction of the total.
func classAt(weights []float64, fraction float64) (class int) {
	target, sum := fraction*sumOf(weights), 0.0
	for i := 0; i < len(weights) && sum <= target; i++ {
		if weights[i] > 0 {
			class, sum = i, sum+weights[i]
		}
	}
	return class
}
