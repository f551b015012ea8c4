package devices

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/numeric/cores"
	"github.com/troupe-engine/troupe/internal/numeric/dense"
	"github.com/troupe-engine/troupe/internal/observe"
	"github.com/troupe-engine/troupe/internal/rounds/groups"
	"github.com/troupe-engine/troupe/internal/wiring/dispatch"
)

// maxDevices is how many devices, of all kinds, an engine may have.
const maxDevices = 4096

// set is the wiring.Devices.
type set struct {
	rounds    groups.Config
	host      *device // CPU:0
	cores     *cores.Pool
	budget    *dense.Budget     // may be nil
	observer  *observe.Observer // may be nil
	roundKeys atomic.Uint64

	mu        sync.RWMutex
	all       []*device       // that have names
	prefix    string          // of the full names of this process's devices
	former    map[string]bool // its earlier prefixes, and whether another task has since had each
	cluster   dispatch.Cluster
	byName    map[shortName]*device
	backends  map[string]Backend
	parallels int
	closed    bool
}

func start(cpus int, memoryLimit int64, rounds groups.Config) (*set, error) {
	if cpus < 1 || cpus > maxDevices {
		return nil, errs.Invalid("the number of CPUs must be from 1 to %d, not %d", maxDevices, cpus)
	}
	s := &set{rounds: rounds, prefix: localTask, former: map[string]bool{}, byName: map[shortName]*device{}, backends: map[string]Backend{}}
	s.observer, s.budget = rounds.Observer, dense.NewBudget(memoryLimit)
	return s, s.startCPUs(cpus)
}

func (s *set) newDevice(name shortName, custom Custom, members []*device) *device {
	return (&device{set: s, short: name, custom: custom, members: members}).init()
}

// add starts and lists all of devices, or none. The caller holds the lock.
func (s *set) add(devices ...*device) error {
	if s.closed {
		return errs.Closed
	}
	if len(s.all)+len(devices) > maxDevices {
		return errs.New(errs.ResourceExhausted, "an engine can have at most %d devices", maxDevices)
	}
	for i, d := range devices {
		if err := d.start(); err != nil {
			for _, started := range devices[:i+1] {
				started.stop()
			}
			return err
		}
	}
	for _, d := range devices {
		s.all, s.byName[d.short] = append(s.all, d), d
	}
	return nil
}

func (d *device) start() (err error) {
	if d.actor, err = d.set.rounds.System.Spawn(string(d.short), receive); err != nil {
		return err
	}
	return d.startGroups()
}

func (d *device) stop() {
	for _, g := range d.groups {
		g.Close()
	}
	if d.actor != nil {
		d.actor.Stop()
	}
}

func (s *set) Find(name string) (dispatch.Device, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	d, err := s.find(name)
	if err != nil {
		return nil, err
	}
	return d, nil
}

func (s *set) find(name string) (*device, error) {
	if d := s.byName[s.shorten(name)]; d != nil {
		return d, nil
	}
	if job, rest, ok := strings.Cut(name, "/task:"); ok && !strings.Contains(job, "/replica:") {
		if d := s.byName[s.shorten(job+"/replica:0/task:"+rest)]; d != nil {
			return d, nil
		}
	}
	return nil, errs.Invalid("there is no device %q", name)
}

func (s *set) Names() []string {
	s.mu.RLock()
	defer s.mu.RUnlock()
	names := make([]string, len(s.all))
	for i, d := range s.all {
		names[i] = d.Name()
	}
	return names
}

func (s *set) Close() error {
	s.mu.Lock()
	s.closed = true
	all := s.all
	s.mu.Unlock()

	for _, d := range slices.Backward(all) {
		d.stop()
	}
	var failures []error
	for _, d := range slices.Backward(all) {
		if d.custom == nil {
			continue
		}
		if err := errs.Isolate("its Close", d.custom.Close); err != nil {
			failures = append(failures, fmt.Errorf("closing %s: %w", d.short, err))
		}
	}
	return errors.Join(failures...)
}
