package actors

import (
	"slices"
	"strconv"
	"strings"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/observe/snapshot"
	"github.com/troupe-engine/troupe/internal/wiring/peers"
)

// A Placement says where the members of a mesh are.
type Placement struct {
	runs func(*System) ([]run, error) // called under the system's lock
}

// A run is consecutive members of a mesh that lie in one process.
type run struct {
	Process peers.Process // zero for the process of a mesh that spans no others
	Devices []string      // of each member; a number stands for a CPU, counted round
}

// extend adds a member.
func extend(runs []run, p peers.Process, device string) []run {
	if len(runs) == 0 || runs[len(runs)-1].Process != p {
		runs = append(runs, run{Process: p})
	}
	last := &runs[len(runs)-1]
	last.Devices = append(last.Devices, device)
	return runs
}

// EachReplica puts a member on each replica of a parallel device, in their order. A replica
// that is a worker's device has its member in that worker. Any other device is one replica.
func EachReplica(device string) Placement {
	return Placement{func(s *System) (runs []run, err error) {
		replicas, err := s.replicasOf(device)
		if err != nil {
			return nil, err
		}
		const devicePart = "/device:" // only a remote device has it in its short name
		if !slices.ContainsFunc(replicas, func(name string) bool { return strings.Contains(name, devicePart) }) {
			return []run{{Devices: replicas}}, nil
		}
		r, err := s.rosterAs(peers.Client)
		if err != nil {
			return nil, err
		}
		for _, name := range replicas {
			p := &s.network.Self
			if task, inTask, remote := strings.Cut(name, devicePart); remote {
				if p, err = r.task(task); err != nil {
					return nil, err
				}
				name = inTask
			}
			runs = extend(runs, *p, name)
		}
		return runs, nil
	}}
}

func (s *System) replicasOf(device string) ([]string, error) {
	found, err := s.engine.Devices().Find(device)
	if err != nil {
		return nil, err
	}
	all := s.engine.Devices().Snapshot()
	i := slices.IndexFunc(all, func(d snapshot.Device) bool { return d.FullName == found.Name() })
	switch {
	case i < 0:
		return nil, errs.New(errs.NotFound, "the device %s has been removed", device)
	case all[i].Replicas == nil:
		return []string{all[i].Name}, nil
	}
	return all[i].Replicas, nil
}

// EachRank puts a member in the process of each of these ranks of the job, or of all its
// ranks if none is named. The i-th rank of a process has its member on that process's i-th CPU.
//
// A member keeps its place when the job's ranks are numbered afresh. If its process is
// lost, the newcomer with the same Config.Rank gets a new one.
func EachRank(ranks ...int) Placement {
	ranks = slices.Clone(ranks)
	return Placement{func(s *System) (runs []run, err error) {
		r, err := s.rosterAs(peers.Member)
		if err != nil {
			return nil, err
		}
		type slot struct{ process, cpu int }
		var slots []slot
		for i, p := range r.processes {
			for cpu := range p.Ranks {
				slots = append(slots, slot{i, cpu})
			}
		}
		chosen, err := pick(slots, ranks, "rank")
		for _, at := range chosen {
			runs = extend(runs, r.processes[at.process], strconv.Itoa(at.cpu))
		}
		return runs, err
	}}
}

// pick returns the items with those numbers, or all if there are none.
func pick[T any](items []T, numbers []int, what string) ([]T, error) {
	if len(numbers) == 0 {
		return items, nil
	}
	picked, seen := make([]T, len(numbers)), make([]bool, len(items))
	for i, n := range numbers {
		switch {
		case n < 0 || n >= len(items):
			return nil, errs.Invalid("there is no %s %d: they are 0 to %d", what, n, len(items)-1)
		case seen[n]:
			return nil, errs.Invalid("%s %d is named twice", what, n)
		}
		picked[i], seen[n] = items[n], true
	}
	return picked, nil
}

// EachWorker puts a member on CPU:0 of each worker of this engine's cluster.Client, in the
// order of their jobs and task numbers. If a worker is lost, the one that replaces its task
// gets a new member.
func EachWorker() Placement {
	return Placement{func(s *System) (runs []run, err error) {
		r, err := s.rosterAs(peers.Client)
		if err != nil {
			return nil, err
		}
		for _, p := range r.processes {
			if p.ID != s.network.Self.ID {
				runs = extend(runs, p, "0")
			}
		}
		if len(runs) == 0 {
			return nil, errs.New(errs.FailedPrecondition, "the client has no workers")
		}
		return runs, nil
	}}
}

// rosterAs needs the lock.
func (s *System) rosterAs(role peers.Role) (*roster, error) {
	switch n := s.network; {
	case n == nil || n.closed:
		return nil, errNoCluster
	case n.Role == role && n.ownRoster() != nil:
		return n.ownRoster(), nil
	case role == peers.Client:
		return nil, errs.New(errs.FailedPrecondition, "only the client of workers can place members on them")
	}
	return nil, errs.New(errs.FailedPrecondition, "this process has no rank in a job")
}

func (r *roster) task(name string) (*peers.Process, error) {
	if p := r.byName[peers.TaskName(name)]; p != nil {
		return p, nil
	}
	return nil, errs.New(errs.NotFound, "the cluster has no task %s", name)
}

// deviceFor turns one of a run's devices into a name.
func (s *System) deviceFor(device string) string {
	n, err := strconv.ParseUint(device, 10, 31)
	if err != nil {
		return device
	}
	cpus := slices.DeleteFunc(s.engine.Devices().Leaves(), func(name string) bool { return !strings.HasPrefix(name, "CPU:") })
	return cpus[int(n)%len(cpus)]
}
