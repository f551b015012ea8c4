package snapshot

import (
	"fmt"
	"strings"
)

// Actors describes the actors that users wrote. It is shown as JSON too.
type Actors struct {
	Types    []ActorType `json:"types,omitempty"`
	Listed   []Actor     `json:"listed,omitempty"` // those that are not idle, or have been restarted
	Unlisted int         `json:"unlisted,omitempty"`
}

// An ActorType counts the actors of one type.
type ActorType struct {
	Type   string `json:"type"`
	Count  int    `json:"count"`
	Busy   int    `json:"busy"`
	Queued int    `json:"queued"`
}

// An Actor is one of them.
type Actor struct {
	Name     string   `json:"name"`
	State    string   `json:"state"`
	Method   string   `json:"method,omitempty"`    // that is running
	WaitsFor []string `json:"waits_for,omitempty"` // the actors whose replies that method waits for
	Queued   int      `json:"queued"`
	Restarts int      `json:"restarts"`
}

// String has a line for each actor that has work to do.
func (all Actors) String() string {
	var b strings.Builder
	for _, a := range all.Listed {
		if a.Method != "" || a.Queued > 0 {
			fmt.Fprintf(&b, "actor %q is %s, in %q, with %d messages queued, and waits for %q\n", a.Name, a.State, a.Method, a.Queued, a.WaitsFor)
		}
	}
	return b.String()
}
