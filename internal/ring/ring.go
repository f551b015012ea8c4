// Package ring is a first-in, first-out queue that allocates only to resize.
package ring

// A Queue's zero value is empty and ready.
type Queue[T any] struct {
	slots []T // a power of two long
	head  int
	n     int
}

// keptSlots is the most room that an empty queue holds on to.
const keptSlots = 256

// Len returns the number of items.
func (q *Queue[T]) Len() int { return q.n }

// At returns the i-th oldest item.
func (q *Queue[T]) At(i int) T { return q.slots[(q.head+i)&(len(q.slots)-1)] }

// Push adds v as the newest item.
func (q *Queue[T]) Push(v T) {
	q.makeRoom()
	q.slots[(q.head+q.n)&(len(q.slots)-1)] = v
	q.n++
}

// PushFront adds v as the oldest item.
func (q *Queue[T]) PushFront(v T) {
	q.makeRoom()
	q.head = (q.head - 1) & (len(q.slots) - 1)
	q.slots[q.head] = v
	q.n++
}

func (q *Queue[T]) makeRoom() {
	if q.n == len(q.slots) {
		grown := make([]T, max(2, 2*q.n))
		for i := range q.n {
			grown[i] = q.At(i)
		}
		q.slots, q.head = grown, 0
	}
}

// Pop removes and returns the oldest item. The queue must not be empty.
func (q *Queue[T]) Pop() T {
	var zero T
	v := q.slots[q.head]
	q.slots[q.head] = zero
	q.head = (q.head + 1) & (len(q.slots) - 1)
	q.n--
	if q.n == 0 && len(q.slots) > keptSlots {
		*q = Queue[T]{}
	}
	return v
}
