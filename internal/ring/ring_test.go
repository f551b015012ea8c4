package ring

import (
	"testing"

	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.Cleanup(testenv.Exit)) }

func TestQueueMatchesASlice(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var q Queue[int]
		var pushed, popped int
		for _, step := range rapid.SliceOf(rapid.IntRange(-600, 600)).Draw(t, "steps") {
			for range step {
				q.Push(pushed)
				pushed++
			}
			if step%3 == 0 {
				popped--
				q.PushFront(popped)
			}
			for range min(-step, q.Len()) {
				if got := q.Pop(); got != popped {
					t.Fatalf("popped %d, want %d", got, popped)
				}
				popped++
			}
			if q.Len() != pushed-popped || q.Len() > 0 && q.At(q.Len()-1) != pushed-1 {
				t.Fatalf("length %d after %d pushes and %d pops", q.Len(), pushed, popped)
			}
		}
	})
}
