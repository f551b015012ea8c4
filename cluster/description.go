package cluster

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/troupe-engine/troupe/cluster/internal/remote"
	"github.com/troupe-engine/troupe/internal/errs"
)

// maxTasks bounds the tasks of a description, and each one's index.
const maxTasks = 4096

var jobPattern = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_-]{0,63}$`)

// A Description names the tasks of a cluster. As JSON it has the form of
// TensorFlow's TF_CONFIG:
//
//	{"cluster": {"worker": ["a:7000", "b:7000"]}, "task": {"type": "client", "index": 0}}
type Description struct {
	// Jobs gives each task's address as host:port, by job and index. An empty
	// address, which is null in JSON, leaves that index out.
	Jobs map[string][]string
	// Job and Task name this process. Job need not be in Jobs. An empty Job is
	// "localhost".
	Job  string
	Task int
}

func taskName(job string, index int) string {
	return fmt.Sprintf("/job:%s/replica:0/task:%d", job, index)
}

// Addr returns this process's own address, which may be empty.
func (d Description) Addr() string {
	if tasks := d.Jobs[cmp.Or(d.Job, "localhost")]; d.Task >= 0 && d.Task < len(tasks) {
		return tasks[d.Task]
	}
	return ""
}

// layout checks d.
func (d Description) layout() (remote.Layout, error) {
	own := cmp.Or(d.Job, "localhost")
	l := remote.Layout{Self: taskName(own, d.Task), SelfAddr: d.Addr(), Tasks: map[string]string{}}
	if d.Task < 0 || d.Task >= maxTasks {
		return l, errs.Invalid("this process's task index must be from 0 to %d, not %d", maxTasks-1, d.Task)
	}
	jobs, owners := slices.Sorted(maps.Keys(d.Jobs)), map[address]string{}
	for _, job := range append(jobs, own) {
		if !jobPattern.MatchString(job) {
			return l, errs.Invalid("%.80q is not a job's name: write a letter, then up to 63 letters, digits, hyphens or underscores", job)
		}
	}
	// Otherwise a process that mistyped its own name would connect to itself.
	for _, job := range jobs {
		switch tasks := len(d.Jobs[job]); {
		case d.Job == job && d.Task >= tasks:
			return l, errs.Invalid("this process is task %d of job %q, which has %d", d.Task, job, tasks)
		case d.Jobs[own] == nil && job != own && strings.EqualFold(job, own):
			return l, errs.Invalid("this process's job is %q, but the cluster spells it %q", own, job)
		}
	}
	for _, job := range jobs {
		for index, addr := range d.Jobs[job] {
			if addr == "" {
				continue
			}
			if index >= maxTasks || len(owners) == maxTasks {
				return l, errs.Invalid("a cluster can have at most %d tasks", maxTasks)
			}
			name := taskName(job, index)
			at, err := parseTaskAddress(name, addr)
			if err != nil {
				return l, err
			}
			if other := owners[at]; other != "" {
				return l, errs.Invalid("%s and %s have the same address, %q", other, name, addr)
			}
			if owners[at] = name; name != l.Self {
				l.Tasks[name] = addr
			}
		}
	}
	return l, nil
}

// parseTaskAddress returns one spelling for those of an address.
func parseTaskAddress(task, text string) (address, error) {
	at, err := parseAddress("the address of "+task+",", text)
	switch {
	case err != nil:
		return at, err
	case at.port == "":
		return at, errs.Invalid("the address of %s, %q, has no port: write host:port", task, text)
	case at.host == "" || at.everywhere():
		return at, errs.Invalid("the address of %s, %q, must name one host", task, text)
	}
	if ip, err := netip.ParseAddr(at.host); err == nil {
		at.host = ip.Unmap().String()
	}
	port, _ := strconv.Atoi(at.port)
	return address{strings.ToLower(at.host), strconv.Itoa(port)}, nil
}

// MarshalJSON writes what [ParseDescription] reads.
func (d Description) MarshalJSON() ([]byte, error) {
	jobs := map[string][]*string{}
	for job, tasks := range d.Jobs {
		jobs[job] = make([]*string, len(tasks))
		for i := range tasks {
			if tasks[i] != "" {
				jobs[job][i] = &tasks[i]
			}
		}
	}
	all := map[string]any{"cluster": jobs}
	if d.Job != "" || d.Task != 0 {
		all["task"] = map[string]any{"type": cmp.Or(d.Job, "localhost"), "index": d.Task}
	}
	return json.Marshal(all)
}

// UnmarshalJSON is [ParseDescription].
func (d *Description) UnmarshalJSON(data []byte) (err error) {
	*d, err = ParseDescription(data)
	return err
}
