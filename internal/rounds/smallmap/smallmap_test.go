package smallmap

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"go.uber.org/goleak"

	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.Cleanup(testenv.Exit)) }

func TestAMapAgreesWithABuiltInOne(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var m Map[int, int]
	model := map[int]int{}
	for step := range 10_000 {
		key := random.IntN(3 * inline)
		want, present := model[key]
		if got, ok := m.Lookup(key); got != want || ok != present || m.Get(key) != want {
			t.Fatalf("step %d: key %d gives %d, %t", step, key, got, ok)
		}
		if present || random.IntN(4) == 0 {
			m.Delete(key)
			delete(model, key)
		} else {
			m.Add(key, step)
			model[key] = step
		}
		if got := slices.Sorted(m.Values); m.Len() != len(model) || !slices.Equal(got, slices.Sorted(maps.Values(model))) {
			t.Fatalf("step %d: it holds %v, want %v", step, got, model)
		}
	}
}
