package scheduler

import (
	"strconv"

	"github.com/troupe-engine/troupe/internal/wiring/opcore"
	"github.com/troupe-engine/troupe/ops"
)

// A provenance is the variable, if any, that a value is or was taken from.
type provenance struct {
	variable   *opcore.Identity
	isVariable bool
}

// Origin lets a tape tell what a value stands for in other processes.
func (t *issuedOp) Origin(output int) opcore.Origin {
	from := t.provenance(output)
	o := opcore.Origin{
		Variable: from.variable, IsVariable: from.isVariable, Bound: t.queue.binding != nil,
		Order: [5]uint64{t.queue.lane, t.order, uint64(output)},
	}
	if t.identity != nil && from.variable == nil {
		o.Round = t.identity.Name
	}
	return o
}

func (t *issuedOp) provenance(output int) provenance {
	if j, ok := t.device.(*junction); ok {
		return j.outputs[output].provenance
	}
	if t.device == nil || t.kind == opcore.Collective { // its identity is its round's
		return provenance{}
	}
	return provenance{t.identity, t.kind.GivesVariable()}
}

// identifyVariable numbers unnamed variables by stream, so that streams may make
// theirs at the same time.
func (q *queue) identifyVariable(attrs ops.Attrs) *opcore.Identity {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.issued++
	id := &opcore.Identity{Order: [2]uint64{q.lane, q.issued}}
	if name := ops.Attr[string](attrs, opcore.NameAttr); name != "" {
		id.Name = opcore.NamedVariable(name)
		return id
	}
	if q.name == "" {
		q.name = "stream " + strconv.FormatUint(q.scheduler.makers.Add(1), 10)
		if !q.scheduler.joined.Load() {
			q.name += " before Join"
		}
	}
	q.unnamed++
	id.Name = "unnamed variable " + strconv.Itoa(q.unnamed) + " of " + q.name
	return id
}

func (s *scheduler) Regrouped() {
	s.joined.Store(true)
	s.makers.Store(0)
}
