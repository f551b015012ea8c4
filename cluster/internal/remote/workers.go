package remote

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// A Contact says how a task's worker is reached.
type Contact struct {
	Task, Addr     string
	Listener, Host uint64
	Lost           error // why it cannot be, or nil
}

// Contacts lists the tasks, by job and then by number.
func (c *Client) Contacts() (contacts []Contact) {
	job := func(task string) string { return strings.TrimRight(task, "0123456789") }
	tasks := c.snapshot()
	for _, name := range slices.SortedFunc(maps.Keys(tasks), func(a, b string) int {
		return cmp.Or(cmp.Compare(job(a), job(b)), len(a)-len(b), cmp.Compare(a, b))
	}) {
		t := tasks[name]
		contacts = append(contacts, Contact{name, t.addr, t.listener, t.host, t.Err()})
	}
	return contacts
}
