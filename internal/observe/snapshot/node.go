package snapshot

import "time"

// A Node is what a process knows of its job. The debug page shows it as it is.
type Node struct {
	Process    int    `json:"process"`
	Addr       string `json:"addr"`
	Problem    string `json:"problem,omitempty"` // why it is not healthy
	Job        string `json:"job,omitempty"`
	Generation int    `json:"generation"` // the newest, or 0 while it joins
	Open       []int  `json:"open_generations"`
	Newcomers  int    `json:"waiting_newcomers"`
	// Members has those of the newest generation, and then the last to have had
	// each number that nobody has now.
	Members []Member `json:"members"`
	Events  []Event  `json:"events"` // the latest, newest first
}

// A Member is one life of one process.
type Member struct {
	Process int    `json:"process"`
	ID      string `json:"id"`
	Addr    string `json:"addr"`
	State   string `json:"state"`
	Ranks   []int  `json:"ranks"` // in the newest generation
}

// An Event is a change in a job.
type Event struct {
	Time time.Time `json:"time"`
	Kind string    `json:"kind"`
	Text string    `json:"text"`
}
