package board

import (
	"sync/atomic"
	"unsafe"
)

const (
	// SlotBytes is how much a rank shows in one step, outside tests. With less, the steps
	// cost more than the copying. With more, the data no longer stays in the cache.
	SlotBytes = 256 << 10
	// MaxBoards is the most that one process has.
	MaxBoards = 32
	// MaxSeats is the most calls in one meeting, since each reads all the others' cells.
	MaxSeats = 64

	cellsBytes = MaxBoards * int(unsafe.Sizeof(cell{}))
)

// A cell is what a board says about itself.
type cell struct {
	owner atomic.Uint64 // the serial of a call, or 0
	step  atomic.Uint64 // the latest that the owner has posted, or finished
	_     [112]byte
	// awaits is 1 more than the seat that the owner has gone to sleep for, or 0. It is on
	// cache lines of its own, which seldom change.
	awaits atomic.Uint64
	_      [120]byte
}

// finished is the step of an owner that has posted every step, and reads no more.
const finished = ^uint64(0)

// Memory is the boards of one process. The zero Memory has none.
type Memory struct {
	// Bytes must be aligned to 8, and zero at first.
	Bytes []byte
	// SlotBytes is the same in all processes. It is a multiple of 8, and has 8 for each seat.
	SlotBytes int
}

// Bytes returns the length of a Memory with so many boards.
func Bytes(boards, slotBytes int) int { return cellsBytes + boards*2*slotBytes }

// Boards returns how many m holds.
func (m Memory) Boards() int {
	if len(m.Bytes) <= cellsBytes {
		return 0
	}
	return min((len(m.Bytes)-cellsBytes)/(2*m.SlotBytes), MaxBoards)
}

// A Number names a board within its Memory. The first is 1, and 0 means none.
type Number int

func (m Memory) cell(n Number) *cell {
	return (*cell)(unsafe.Pointer(&m.Bytes[(int(n)-1)*int(unsafe.Sizeof(cell{}))]))
}

func (m Memory) slots(n Number) []byte {
	return m.Bytes[Bytes(int(n)-1, m.SlotBytes):Bytes(int(n), m.SlotBytes)]
}
