package scheduler

import (
	"strconv"
	"sync"

	"github.com/troupe-engine/troupe/internal/wiring/opcore"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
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

// Spans tells package checkpoint whether other processes hold parts of the variable
// that t made.
func (t *issuedOp) Spans() bool {
	b := t.queue.binding
	return b != nil && (t.device == nil || t.device.Spans(&b.span))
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
// theirs at the same time. It also numbers each type and shape apart, so that one
// process may keep a counter beside its model.
func (q *queue) identifyVariable(attrs ops.Attrs) *opcore.Identity {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.issued++
	id := &opcore.Identity{Order: [2]uint64{q.lane, q.issued}}
	if name := ops.Attr[string](attrs, opcore.NameAttr); name != "" {
		id.Name = opcore.NamedVariable(name)
		return id
	}
	id.Spec = q.scheduler.makers.admit(ops.Spec{DType: ops.Attr[tensor.DType](attrs, "dtype"), Shape: ops.Attr[[]int](attrs, "shape")}.String())
	count, ok := q.unnamed[id.Spec]
	if count.made++; !ok {
		if count.stream = q.name; q.binding == nil {
			count.stream = q.scheduler.makers.next(id.Spec)
		}
	}
	if q.unnamed == nil {
		q.unnamed = map[string]variableCount{}
	}
	q.unnamed[id.Spec] = count
	id.Name = "unnamed " + id.Spec + " variable " + strconv.Itoa(count.made) + " of " + count.stream
	return id
}

// A variableCount counts a stream's unnamed variables of one type and shape.
type variableCount struct {
	made   int
	stream string // as their names have it
}

// maxSpecs bounds the types and shapes that are counted apart. Later ones share a count.
const maxSpecs = 4096

// makers numbers the unbound streams that have made unnamed variables since Regrouped.
type makers struct {
	mu      sync.Mutex     // taken after a queue's
	streams map[string]int // by type and shape
	joined  bool           // Regrouped has been called
}

// admit returns what the variables of a type and shape are counted under.
func (m *makers) admit(spec string) string {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.streams == nil {
		m.streams = map[string]int{}
	}
	if _, ok := m.streams[spec]; !ok {
		if len(m.streams) >= maxSpecs {
			return "further"
		}
		m.streams[spec] = 0
	}
	return spec
}

// next names a stream that makes its first variable of a type and shape.
func (m *makers) next(spec string) string {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.streams[spec]++
	name := "stream " + strconv.Itoa(m.streams[spec])
	if !m.joined {
		name += " before Join"
	}
	return name
}

func (s *scheduler) Regrouped() {
	s.makers.mu.Lock()
	defer s.makers.mu.Unlock()
	s.makers.joined = true
	clear(s.makers.streams)
}
