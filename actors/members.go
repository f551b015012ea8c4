package actors

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strconv"

	"github.com/troupe-engine/troupe/internal/wiring/peers"
)

// A meshSpec is all that a process needs to start its members of a mesh.
type meshSpec struct {
	Layout   layout
	Settings settings
	Args     []byte
}

// A meshState is what one process keeps of a mesh: the process that spawned it, and each
// that has members. Each of them gives a replacement its members, so none is needed for that.
// The system's lock guards it.
type meshState struct {
	*layout
	system *System
	spec   *meshSpec
	cells  []*cell
	known  map[uint64]bool          // the processes that are taken to have their members
	told   map[uint64]peers.Process // those that this process gave them to

	// Find waits for these, so that nobody calls a member that is not there yet.
	placing []context.Context // each ends once some processes have their members
	placed  func()            // ends that of the mesh's spawning

	turns turns
	teams teams
}

func (s *System) serveSpawn(q *request, from *link) (waiting, error) {
	if from == nil || q.Spec == nil || len(q.Spec.Layout.Runs) == 0 || !q.Spec.Layout.Follows {
		return nil, errMalformed
	}
	rest, err := s.host(from.ctx, q.Spec, encodedArgs(q.Spec.Args), nil, q.Kind == spawnRequest)
	if err != nil && q.Kind == adoptRequest {
		s.logger.Warn("the members of a mesh cannot be started", "mesh", q.Spec.Layout.Name, "error", err)
	}
	return rest, err
}

// host starts this process's members, unless it has them. If awaited, a constructor's error
// is for the waiting that it returns, and otherwise for the supervisor. spawner ends if
// the process that asks is cut off.
func (s *System) host(spawner context.Context, spec *meshSpec, args any, argsType reflect.Type, awaited bool) (waiting, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	l := &spec.Layout
	if s.meshes[l.ID] != nil {
		return nil, nil
	}
	m := &meshState{layout: l, system: s, spec: spec, known: map[uint64]bool{}, told: map[uint64]peers.Process{}}
	if err := m.makeCells(args, argsType); err != nil {
		return nil, err
	}
	s.meshes[l.ID], s.meshNames[l.Name] = m, m
	if m.placed = func() {}; awaited && l.Follows {
		m.placed = m.delayFinds(spawner)
	}
	var starts []*call
	for _, a := range m.cells {
		if awaited {
			starts = append(starts, a.newStart(context.Background()))
		}
		a.register(s.proto.Root)
	}
	for _, r := range l.Runs {
		m.known[r.Process.ID] = true
	}
	if s.network != nil {
		m.followRoster(s.network)
	}
	if !awaited {
		return nil, nil
	}
	return func(ctx context.Context) (answer, error) {
		for _, start := range starts {
			if err := start.wait(ctx); err != nil {
				return answer{}, fmt.Errorf("member %d: %w", start.context.cell.member, err)
			}
		}
		return answer{}, nil
	}, nil
}

func (m *meshState) makeCells(args any, argsType reflect.Type) error {
	s := m.system
	switch {
	case s.closed:
		return errClosed
	case m.Follows && (s.network == nil || s.network.closed):
		return errNoCluster
	}
	member := 0
	for i, r := range m.Runs {
		if !s.isSelf(m.processOf(i), m.Follows) {
			member += len(r.Devices)
			continue
		}
		registered, err := s.registered(m.Type, argsType)
		if err != nil {
			return err
		}
		for _, device := range r.Devices {
			a := &cell{registration: registered, args: args, settings: m.spec.Settings, member: member, address: address{
				system: s, process: m.processOf(i), follows: m.Follows, id: m.ID + 1 + uint64(member),
				name: m.Name + "/" + strconv.Itoa(member), typ: registered.actorType,
			}}
			a.settings.Device = s.deviceFor(device)
			m.cells = append(m.cells, a)
			member++
		}
	}
	return s.checkFree(m.Name)
}

// followRoster needs the lock, and returns what must be done without it.
func (m *meshState) followRoster(n *network) []func() {
	if !m.Follows {
		return nil
	}
	living := map[uint64]bool{}
	for i := range m.Runs {
		if p, err := n.lookUp(&m.Runs[i].Process, true); err == nil && p.ID != n.Self.ID {
			if living[p.ID] = true; !m.known[p.ID] {
				m.introduce(n.linkTo(p))
			}
		}
	}
	for id := range m.known {
		if !living[id] { // it may come back without them
			delete(m.known, id)
			delete(m.told, id)
		}
	}
	return m.teams.followRoster(n)
}

// introduce has the peer of l start its members, before any call that follows on l.
func (m *meshState) introduce(l *link) {
	hasMembers := func(r run) bool { return r.Process.Name == l.peer.Name && r.Process.Client == l.peer.Client }
	if !m.Follows || m.known[l.peer.ID] || !slices.ContainsFunc(m.Runs, hasMembers) {
		return
	}
	m.known[l.peer.ID], m.told[l.peer.ID] = true, l.peer
	l.introduced = append(l.introduced, m.ID)
	adopted := m.delayFinds(l.ctx)
	l.ask(context.Background(), request{Kind: adoptRequest, Spec: m.spec}).afterwards(func(error) { adopted() })
}

// delayFinds has Find wait until done is called or ctx ends. It needs the lock.
func (m *meshState) delayFinds(ctx context.Context) (done func()) {
	ctx, done = context.WithCancel(ctx)
	m.placing = append(m.unplaced(), ctx)
	return done
}

// unplaced returns what Find must wait for. It needs the lock.
func (m *meshState) unplaced() []context.Context {
	return slices.DeleteFunc(slices.Clone(m.placing), func(ctx context.Context) bool { return ctx.Err() != nil })
}

func (s *System) servePlaced(id uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if m := s.meshes[id]; m != nil {
		m.placed()
	}
}

func (s *System) serveDissolve(id uint64) waiting {
	s.mu.Lock()
	m, cells := s.meshes[id], s.membersOf(id)
	if m != nil { // the asker may not have heard of a replacement yet
		for _, p := range m.told {
			if l, _ := s.reach(&p, false); l != nil {
				l.ask(context.Background(), request{Kind: dissolveRequest, ID: id})
			}
		}
	}
	s.mu.Unlock()
	if m != nil {
		m.dissolve(errStopCalled)
	}
	return func(ctx context.Context) (answer, error) {
		for _, a := range cells {
			if _, err := a.awaitStop(ctx); err != nil {
				return answer{}, err
			}
		}
		return answer{}, nil
	}
}

// membersOf also finds those that are still stopping after their mesh was forgotten. It needs the lock.
func (s *System) membersOf(mesh uint64) (members []*cell) {
	if m := s.meshes[mesh]; m != nil {
		return m.cells
	}
	for _, a := range s.cells {
		if a.meshID() == mesh {
			members = append(members, a)
		}
	}
	return members
}

// meshID is 0 for an actor that is in none.
func (a *cell) meshID() uint64 {
	if a.member < 0 {
		return 0
	}
	return a.id - uint64(a.member) - 1
}

// dissolve stops this process's members and forgets the mesh. It does not wait.
func (m *meshState) dissolve(cause error) {
	s := m.system
	s.mu.Lock()
	if s.meshes[m.ID] == m {
		delete(s.meshes, m.ID)
		delete(s.meshNames, m.Name)
		for _, a := range m.cells {
			delete(s.names, a.name)
			if a.dissolved.Store(true); a.finished { // or else it stays to be waited for
				delete(s.cells, a.id)
			}
		}
		m.placed()
		m.turns.end()
		m.teams.retire()
	}
	s.mu.Unlock()
	for _, a := range m.cells {
		a.stop(cause)
	}
}
