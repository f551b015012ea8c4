package observe

import (
	"slices"
	"sync"
	"time"

	"github.com/troupe-engine/troupe/internal/ring"
)

// An Entry is what the recorder keeps of an Event. It holds no error value,
// which could keep anything alive.
type Entry struct {
	Round        bool
	Name         string
	Device, Key  string
	Actor        string
	Rank, Last   int
	End          time.Time
	Took         time.Duration
	Bytes        int
	Missing      []int
	MissingCount int // Missing has only the first few
	Kind, Error  string
}

// A Record is the recorder's entries, newest first.
type Record struct {
	Limit  int // of each list; 0 if the recorder is off
	Recent []Entry
	// Problems are failures and partial quorums. They have a list of their own,
	// since a busy engine fills the other in milliseconds.
	Problems []Entry
}

type recorder struct {
	limit int

	mu               sync.Mutex
	recent, problems ring.Queue[Entry]
}

func (r *recorder) add(e *Event) {
	entry := Entry{
		Round: e.Round, Name: clean(e.Name), Device: e.Device, Key: e.Key, Rank: e.Rank, Last: e.Last, End: e.end, Took: e.took,
		Bytes: e.Bytes, Missing: slices.Clone(e.someMissing()), MissingCount: len(e.Missing), Kind: e.kind, Actor: clean(e.Actor),
	}
	if e.Err != nil {
		entry.Error = e.errorText()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.keep(&r.recent, &entry)
	if e.failed() || e.Err == nil && len(e.Missing) > 0 {
		r.keep(&r.problems, &entry)
	}
}

func (r *recorder) keep(entries *ring.Queue[Entry], entry *Entry) {
	if entries.Len() == r.limit {
		entries.Pop()
	}
	entries.Push(*entry)
}

// Record returns a copy of what the recorder holds. o may be nil.
func (o *Observer) Record() Record {
	if o == nil || o.recorder == nil {
		return Record{}
	}
	r := o.recorder
	r.mu.Lock()
	defer r.mu.Unlock()
	return Record{r.limit, newestFirst(&r.recent), newestFirst(&r.problems)}
}

func newestFirst(q *ring.Queue[Entry]) []Entry {
	entries := make([]Entry, q.Len())
	for i := range entries {
		entries[i] = q.At(q.Len() - 1 - i)
	}
	return entries
}
