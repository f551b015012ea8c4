package devices

import (
	"cmp"
	"runtime"
	"slices"
	"strconv"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/wiring/dispatch"
	"github.com/troupe-engine/troupe/internal/wiring/messaging"
	"github.com/troupe-engine/troupe/internal/wiring/opcore"
)

// A remote device is a leaf whose actor here keeps its variables, and passes its
// ops on to the device's own actor in another process.

func (d *device) isRemote() bool { return d.task != nil }

func (d *device) deviceType() string { return cmp.Or(shortName(d.inTask), d.short).deviceType() }

func (s *set) Leaves() (names []string) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, d := range s.all {
		if !d.isParallel() && !d.isRemote() {
			names = append(names, string(d.short))
		}
	}
	return names
}

func (s *set) Attach(cluster dispatch.Cluster, self string, tasks []dispatch.Task) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.cluster != nil && s.cluster != cluster {
		return errs.New(errs.AlreadyExists, "the engine is already connected to a cluster: update or close that client")
	}
	var fresh []*device
	for _, task := range tasks {
		if slices.ContainsFunc(s.all, func(d *device) bool { return d.task == task }) {
			continue
		}
		for _, name := range task.Devices() {
			d := &device{set: s, short: shortName(task.Name() + devicePart + name), task: task, inTask: name}
			fresh = append(fresh, d.init())
		}
	}
	before := s.all
	gone := s.unlist(tasks)
	if err := s.add(fresh...); err != nil {
		s.all = before
		for _, d := range before {
			s.byName[d.short] = d
		}
		return err
	}
	retire(gone)
	s.cluster = cluster
	s.renameSelf(self, tasks)
	return nil
}

func (s *set) Detach(cluster dispatch.Cluster) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.cluster == cluster {
		s.cluster = nil
		retire(s.unlist(nil))
	}
}

// unlist forgets the names of the devices of all tasks but these, and returns those devices.
func (s *set) unlist(staying []dispatch.Task) (gone []*device) {
	s.all = slices.DeleteFunc(slices.Clone(s.all), func(d *device) bool {
		goes := d.isRemote() && !slices.Contains(staying, d.task)
		if goes {
			delete(s.byName, d.short)
			gone = append(gone, d)
		}
		return goes
	})
	return gone
}

// retire stops the actor of each device once no handle, stream or parallel device
// leads there any more. The actor system stops those that are left when it closes.
func retire(devices []*device) {
	for _, d := range devices {
		runtime.AddCleanup(d, messaging.Ref.Stop, d.actor)
	}
}

// formRemoteTeams prepares the rounds of each team that has a remote replica.
func (d *device) formRemoteTeams(level *teamLayout) error {
	level.remote = make([]dispatch.Team, len(level.teams))
	for i, team := range level.teams {
		ranks := make([]dispatch.Task, len(team))
		for rank, replica := range team {
			ranks[rank] = d.replicas[replica].task
		}
		if len(team) == 1 || !slices.ContainsFunc(ranks, func(t dispatch.Task) bool { return t != nil }) {
			continue
		}
		if d.set.cluster == nil {
			return d.reachable(opcore.Collective)
		}
		var err error
		if level.remote[i], err = d.set.cluster.NewTeam(ranks); err != nil {
			return err
		}
	}
	return nil
}

// reachable returns why an op cannot run on d's remote replicas, or nil.
func (d *device) reachable(kind opcore.Kind) error {
	if d.isParallel() && (kind == opcore.Unpack || kind == opcore.ReadVariable || kind == opcore.DestroyVariable) {
		return nil // so that the components in the other tasks can be saved and freed
	}
	for _, r := range d.replicas {
		if r.isRemote() {
			if err := r.task.Err(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *set) newRoundKey() string { return "op " + strconv.FormatUint(s.roundKeys.Add(1), 10) }
