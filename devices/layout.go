package devices

import (
	"fmt"
	"slices"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/wiring/dispatch"
	"github.com/troupe-engine/troupe/internal/wiring/opcore"
)

// A layout is the tree of devices below one, flattened.
type layout struct {
	seats    []seat    // depth first, starting with the device itself
	replicas []*device // the leaves, in that order
	onlyCPUs bool
	remotes  int        // how many replicas are
	depth    int        // 0 for a leaf
	whole    teamLayout // all replicas as one team
	apart    teamLayout // each replica alone
	levels   []teamLayout
}

// A seat is one device's place in a layout.
type seat struct {
	device  *device
	index   int
	replica int // the first one at or below it
}

// A teamLayout says which replicas work together in an op.
type teamLayout struct {
	teams  [][]int         // each lists replicas, by rank
	places []place         // by replica
	remote []dispatch.Team // by team, if the device has a remote replica; nil for one that has none, or is one replica
	err    error           // why the level has no teams
}

type place struct{ team, rank int }

func newLayout(d *device) layout {
	l := layout{seats: []seat{{device: d}}}
	for _, m := range d.members {
		for _, s := range m.seats {
			l.seats = append(l.seats, seat{s.device, len(l.seats), len(l.replicas) + s.replica})
		}
		l.replicas = append(l.replicas, m.replicas...)
		l.depth = max(l.depth, m.depth+1)
	}
	if !d.isParallel() {
		l.replicas = []*device{d}
	}
	l.onlyCPUs = !slices.ContainsFunc(l.replicas, func(r *device) bool { return !r.isCPU() })
	for _, r := range l.replicas {
		if r.isRemote() {
			l.remotes++
		}
	}
	l.whole = newTeamLayout([][]int{steps(0, len(l.replicas), 1)}, len(l.replicas))
	alone := make([][]int, len(l.replicas))
	for i := range alone {
		alone[i] = []int{i}
	}
	l.apart = newTeamLayout(alone, len(l.replicas))
	l.levels = []teamLayout{l.whole}
	if l.depth > 1 {
		l.levels[0] = across(d, len(l.replicas))
	}
	for level := 1; level < l.depth; level++ {
		l.levels = append(l.levels, within(d, level-1, len(l.replicas)))
	}
	return l
}

// across teams up the replicas that have the same place in each member of d.
func across(d *device, replicas int) teamLayout {
	first := d.members[0]
	each := len(first.replicas)
	if i := slices.IndexFunc(d.members, func(m *device) bool { return len(m.replicas) != each }); i >= 0 {
		return teamLayout{err: fmt.Errorf("the members of %s differ in their number of replicas: %s has %d and %s has %d",
			d.short, first.short, each, d.members[i].short, len(d.members[i].replicas))}
	}
	teams := make([][]int, each)
	for i := range teams {
		teams[i] = steps(i, len(d.members), each)
	}
	return newTeamLayout(teams, replicas)
}

// within keeps the teams that each member of d has at a level of its own. In a
// member that does not go so deep, every replica is alone.
func within(d *device, level, replicas int) teamLayout {
	var teams [][]int
	offset := 0
	for _, m := range d.members {
		if level >= len(m.levels) {
			for i := range m.replicas {
				teams = append(teams, []int{offset + i})
			}
		} else if inner := m.levels[level]; inner.err != nil {
			return inner
		} else {
			for _, team := range inner.teams {
				team = slices.Clone(team)
				for i := range team {
					team[i] += offset
				}
				teams = append(teams, team)
			}
		}
		offset += len(m.replicas)
	}
	return newTeamLayout(teams, replicas)
}

func newTeamLayout(teams [][]int, replicas int) teamLayout {
	places := make([]place, replicas)
	for team, members := range teams {
		for rank, replica := range members {
			places[replica] = place{team, rank}
		}
	}
	return teamLayout{teams: teams, places: places}
}

func steps(start, count, stride int) []int {
	list := make([]int, count)
	for i := range list {
		list[i] = start + i*stride
	}
	return list
}

// at returns the teams of a level, or of opcore.AllLevels.
func (d *device) at(level int) (*teamLayout, error) {
	switch {
	case level == opcore.AllLevels:
		return &d.whole, nil
	case level < 0 || level >= len(d.levels):
		return nil, errs.Invalid("%s has no level %d: its last is %d", d.short, level, len(d.levels)-1)
	case d.levels[level].err != nil:
		return nil, errs.Invalid("no op can run along level %d: %w", level, d.levels[level].err)
	}
	return &d.levels[level], nil
}

// contains reports whether other is d or is somewhere below it.
func (d *device) contains(other *device) bool {
	return d == other || slices.ContainsFunc(d.seats, func(s seat) bool { return s.device == other })
}
