package dense

import (
	"math"
	"sync"
)

const (
	// alwaysFits is a number of elements that is far below any limit.
	alwaysFits = 1 << 16
	// assumedMemory stands in where the system does not tell.
	assumedMemory = 64 << 30
)

// MaxBytes returns the size limit of one tensor: the machine's memory. The Go
// runtime ends the process when an allocation fails, so one that cannot
// succeed is never tried.
func MaxBytes() int { return maxBytes() }

var maxBytes = sync.OnceValue(func() int {
	memory := physicalMemory()
	if memory == 0 {
		memory = assumedMemory
	}
	return int(min(memory, math.MaxInt/2))
})
