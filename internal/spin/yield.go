package spin

import "runtime"

// handovers is for the whole process, as the scheduler is.
var handovers backoff

// HandOver lends this core to the goroutine that the caller has just woken. If that has
// little to do, it is done when HandOver returns, for less than sleeping on it costs.
// Among busy goroutines it does nothing, as [Signal.PollSmall] does.
func HandOver() {
	if before := Now(); !handovers.Due(before) {
		runtime.Gosched()
		now := Now()
		handovers.Note(now, now-before)
	}
}
