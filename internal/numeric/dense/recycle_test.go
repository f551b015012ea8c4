package dense

import (
	"runtime"
	"testing"
	"unsafe"

	"go.uber.org/goleak"

	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.Cleanup(testenv.Exit)) }

// awaitDead collects once, and waits for the finalizers of that many blocks.
func awaitDead(r *recycler, blocks int) {
	for runtime.GC(); ; runtime.Gosched() {
		r.mu.Lock()
		dead := len(r.dead)
		r.mu.Unlock()
		if dead >= blocks {
			return
		}
	}
}

func marked(r *recycler, mark byte) []byte {
	block := unsafe.Slice(r.take(leastBlock), leastBlock)
	block[leastBlock-1] = mark
	return block
}

func TestOnlyABlockThatNothingPointsIntoIsUsedAgain(t *testing.T) {
	r := new(recycler)
	tail := marked(r, 1)[leastBlock-1:]
	marked(r, 2)
	awaitDead(r, 1)
	if other := unsafe.Slice(r.take(2*leastBlock), 2*leastBlock); other[leastBlock-1] != 0 {
		t.Error("a block of another size was used")
	}
	for _, want := range []byte{2, 0} {
		if got := unsafe.Slice(r.take(leastBlock), leastBlock)[leastBlock-1]; got != want {
			t.Errorf("got the block marked %d, want %d", got, want)
		}
	}
	runtime.KeepAlive(tail)
}

func TestADeadBlockIsFreedByTheNextCollection(t *testing.T) {
	r := new(recycler)
	marked(r, 1)
	awaitDead(r, 1)
	awaitDead(r, 1)
	if r.dead[0].start.Value() != nil {
		t.Error("the block is still there")
	}
}

func TestLongLivedBlocksDoNotEndRecycling(t *testing.T) {
	r := &recycler{watched: min(mostWatched, MaxBytes()/64)}
	refused := 0
	for r.take(leastBlock) == nil {
		refused++
	}
	if refused != forgetRatio {
		t.Errorf("%d blocks were refused before one was watched, want %d", refused, forgetRatio)
	}
}
