package procs

import (
	"encoding/json"
	"fmt"
	"sync/atomic"
)

// A tally counts what has happened in all the iterations of a scenario. It shows, for
// example, that a machine which cannot share memory has tested none.
type tally struct {
	scenario       string
	rounds, shared atomic.Int64 // of process 0
	kills, freezes atomic.Int64
}

func (t *tally) String() string {
	return fmt.Sprintf("%s: %d rounds, %d of them in shared memory; %d kills and %d freezes",
		t.scenario, t.rounds.Load(), t.shared.Load(), t.kills.Load(), t.freezes.Load())
}

func (t *tally) MarshalJSON() ([]byte, error) {
	return json.Marshal(map[string]int64{
		"rounds": t.rounds.Load(), "shared_memory_rounds": t.shared.Load(), "kills": t.kills.Load(), "freezes": t.freezes.Load(),
	})
}
