package dense

import (
	"cmp"
	"math"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"sync/atomic"

	"github.com/KimMachineGun/automemlimit/memlimit"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/numeric/elem"
)

const (
	// alwaysFits is a number of elements that is far below any limit.
	alwaysFits = 1 << 16
	// assumedMemory stands in where the system does not tell.
	assumedMemory = 64 << 30
	// leastWatched keeps small tensors from contending for a counter.
	leastWatched = 4 << 10
	// checksPerContainer is how often its use is read while a container's worth is allocated.
	checksPerContainer = 128
)

// MaxBytes returns the size limit of one tensor: the memory of the machine, or
// of the container if that is less. The Go runtime ends the process when an
// allocation fails, so one that cannot succeed is never tried.
func MaxBytes() int { return system().bytes }

type memory struct {
	bytes     int
	container bool

	unchecked atomic.Int64 // bytes allocated since the use was read
	checking  sync.Mutex
}

var system = sync.OnceValue(func() *memory {
	machine, _ := memlimit.FromSystem() // an error comes with 0
	container, _ := memlimit.FromCgroup()
	machine = min(cmp.Or(machine, assumedMemory), math.MaxInt/2)
	if container > 0 && container < machine {
		return &memory{bytes: int(container), container: true}
	}
	return &memory{bytes: int(machine)}
})

func alloc(size int) (data []byte, err error) {
	err = withinLimit(size, func() { data = elem.Alloc(size) })
	return data, err
}

// withinLimit calls allocate, unless that would bring the process close to its container's
// limit, where the kernel would kill it. Go's collector does not know of that limit.
func withinLimit(size int, allocate func()) error {
	m := system()
	if !m.container || size < leastWatched || m.unchecked.Add(int64(size)) < int64(m.bytes/checksPerContainer) {
		allocate()
		return nil
	}
	m.checking.Lock()
	defer m.checking.Unlock()
	const collections = 2 // a sync.Pool outlasts the first
	for done := 0; ; done++ {
		used := goMemory()
		if used+size <= m.bytes/10*9 {
			m.unchecked.Store(0)
			allocate()
			return nil
		}
		if done == collections {
			return errs.New(errs.ResourceExhausted, "there is no room for %d more bytes: the process uses %d, and its container's limit is %d", size, used, m.bytes)
		}
		debug.FreeOSMemory()
	}
}

// goMemory returns what Go has taken from the system and not given back.
func goMemory() int {
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(samples)
	return int(samples[0].Value.Uint64() - samples[1].Value.Uint64())
}
