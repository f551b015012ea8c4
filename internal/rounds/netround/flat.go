package netround

import (
	"slices"

	"github.com/troupe-engine/troupe/internal/rounds/moves"
)

// runFlat is runSteps for a flat layout, in which each seat sends its one step to all.
func (x *exchange) runFlat() bool {
	s, n, tag := x.series.scope, len(x.seats), int(x.phase)
	if x.step > 0 {
		return true
	}
	if !x.sent {
		x.sent = true
		m := x.stepMessage(tag)
		for i := 1; i < n; i++ {
			s.send(m, x.seats[(x.seat+i)%n])
		}
		m.payload = nil
	}

	var steps [maxFlatSeats]*Message
	var latest *Message
	for _, m := range x.heard {
		if m.kind == stepMessage && m.step == tag && m.rank >= 0 && m.rank < n && x.seats[m.rank] == m.From {
			steps[m.rank], latest = m, m
		}
	}
	for seat, m := range steps[:n] {
		if m == nil && seat != x.seat {
			x.waited = x.phase == describing
			x.await(x.seats[seat])
			return false
		}
	}
	if x.waited {
		x.last, x.waited = latest.rank, false
	}
	x.heard = slices.DeleteFunc(x.heard, func(m *Message) bool {
		used := m.rank >= 0 && m.rank < n && steps[m.rank] == m
		if used {
			x.merged = append(x.merged, m)
		}
		return used
	})
	if x.step = 1; !x.mergeAll(steps[:n]) {
		x.failAll(x.malformed())
		return false
	}
	return true
}

// mergeAll is merge for the steps of all other seats at once.
func (x *exchange) mergeAll(steps []*Message) bool {
	if x.phase == voting {
		return true
	}
	var payloads [maxFlatSeats][]byte
	own := len(x.records)
	for seat, m := range steps {
		if m == nil {
			x.records, payloads[seat] = append(x.records, x.records[:own]...), x.payload
			continue
		}
		if !x.payloadFits(&m.summary) {
			return false
		}
		x.records, x.inline, payloads[seat] = append(x.records, m.records...), x.inline && m.inline, m.payload
	}
	x.recordSpace, x.records, x.payload = x.records, x.records[own:], nil
	switch {
	case !x.inline:
	case x.reducesInline():
		x.payload = payloads[(x.seat+1)%len(steps)] // a message's, and so free to overwrite
		moves.CombineAll(x.call, x.payload, payloads[:len(steps)])
	default:
		x.payload = slices.Concat(payloads[:len(steps)]...)
	}
	return true
}
