package actors

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"

	"github.com/troupe-engine/troupe/actors/internal/codec"
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/wiring/peers"
)

// A Mesh is the address of a row of actors of type A, its members, which are numbered from 0.
// It may be copied, and sent in a message.
type Mesh[A any] struct {
	_       [0]func() // not comparable: compare names
	address *meshAddress
	subset  []int // nil for all
	problem error
}

// A layout says where a mesh's members are. Member i has the id ID+1+i, in every life of its process.
type layout struct {
	ID         uint64
	Name, Type string
	Limit      int
	Follows    bool // as in an address
	Runs       []run
}

// A meshAddress never changes once a program has it.
type meshAddress struct {
	layout
	system  *System
	members []*address
}

func newMeshAddress(l *layout, t *actorType) *meshAddress {
	m := &meshAddress{layout: *l}
	for i, r := range l.Runs {
		for range r.Devices {
			n := len(m.members)
			m.members = append(m.members, &address{
				process: l.processOf(i), follows: l.Follows, id: l.ID + 1 + uint64(n),
				name: l.Name + "/" + strconv.Itoa(n), typ: t, limit: max(l.Limit, 1),
			})
		}
	}
	return m
}

// processOf returns a run's process as an address has it.
func (l *layout) processOf(run int) *peers.Process {
	if p := &l.Runs[run].Process; p.ID != 0 {
		return p
	}
	return nil
}

func (l *layout) describe(self peers.Process) *layout {
	described := *l
	if len(l.Runs) == 1 && l.processOf(0) == nil {
		described.Runs = []run{{self, l.Runs[0].Devices}}
	}
	return &described
}

// SpawnMesh starts a member at each place, and returns when all their constructors have.
// If one fails, the others are stopped. The type must be registered in each member's process,
// and need not be in this one. The name and ctx are as in [Spawn].
//
// A mesh lasts until it is stopped, whatever becomes of this process, except that a
// worker stops the members of a client that is gone.
func SpawnMesh[A, Args any](ctx context.Context, s *System, name string, where Placement, args Args, opts ...Option) (Mesh[A], error) {
	if err := s.check(ctx); err != nil {
		return Mesh[A]{}, err
	}
	t := typeOf[A]()
	spec := &meshSpec{Layout: layout{Name: name, Type: t.name}}
	err := s.plan(spec, t, where, opts)
	if err == nil && spec.Layout.Follows {
		spec.Args, err = s.encode(&args)
	}
	if err == nil {
		err = s.spawnMesh(ctx, spec, args, reflect.TypeFor[Args]())
	}
	if err != nil {
		return Mesh[A]{}, fmt.Errorf("spawning the mesh of %s %q: %w", t.short, name, err)
	}
	m := Mesh[A]{address: newMeshAddress(&spec.Layout, t)}
	m.bind(s)
	return m, nil
}

// plan fills in spec, but for the arguments.
func (s *System) plan(spec *meshSpec, t *actorType, where Placement, opts []Option) (err error) {
	l := &spec.Layout
	spec.Settings, err = newSettings(opts, false)
	switch err = cmp.Or(err, checkName(l.Name)); {
	case err != nil:
		return err
	case where.runs == nil:
		return errs.Invalid("the Placement is empty")
	case spec.Settings.Device != "":
		return errs.Invalid("the members of a mesh have their devices from its Placement, not from OnDevice")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if l.Runs, err = where.runs(s); err != nil {
		return err
	}
	size := 0
	for _, r := range l.Runs {
		size += len(r.Devices)
	}
	l.ID, l.Limit, l.Follows = s.newIDs(1+size), spec.Settings.Mailbox, l.processOf(0) != nil
	l.Name = cmp.Or(l.Name, madeUpName(t, l.ID))
	return nil
}

func (s *System) spawnMesh(ctx context.Context, spec *meshSpec, args any, argsType reflect.Type) error {
	l := &spec.Layout
	if checkName(l.Name) == nil { // or else it is made up
		unclaim, err := s.claim(ctx, l.Name, l.ID)
		if err != nil {
			return err
		}
		defer unclaim()
	}
	if l.Follows {
		args = encodedArgs(spec.Args)
	}
	rest, err := s.host(context.Background(), spec, args, argsType, true)
	if err != nil {
		return err
	}
	spawned := append([]*Future[answer]{s.answerSelf(ctx, answer{}, rest, nil)}, s.askHosts(ctx, l, request{Kind: spawnRequest, Spec: spec})...)
	// The mesh can be found before its constructors return, since they may look for it.
	if err = awaitAll(ctx, s.askHosts(ctx, l, request{Kind: pingRequest})); err == nil {
		s.servePlaced(l.ID)
		s.askHosts(ctx, l, request{Kind: placedRequest, ID: l.ID})
		err = awaitAll(ctx, spawned)
	}
	if err != nil {
		_ = s.dissolve(ctx, l) // which goes on if ctx has ended
	}
	return err
}

// askHosts sends q to each other process that has members in l.
func (s *System) askHosts(ctx context.Context, l *layout, q request) (asked []*Future[answer]) {
	seen := map[uint64]bool{s.lockedSelf().ID: true}
	for i := range l.Runs {
		if p := l.processOf(i); p != nil && !seen[p.ID] {
			seen[p.ID] = true
			asked = append(asked, s.ask(ctx, p, false, q))
		}
	}
	return asked
}

// dissolve stops a mesh in every process, since any may be keeping its name.
func (s *System) dissolve(ctx context.Context, l *layout) error {
	q := request{Kind: dissolveRequest, ID: l.ID}
	if !l.Follows {
		return awaitReachable(ctx, []*Future[answer]{s.ask(ctx, l.processOf(0), false, q)})
	}
	return awaitReachable(ctx, append(s.askOthers(ctx, q), s.ask(ctx, nil, false, q)))
}

func (m Mesh[A]) check() error {
	if m.problem == nil && (m.address == nil || m.address.system == nil) {
		return errNoMesh
	}
	return m.problem
}

// numbers lists m's members by their numbers in the whole mesh.
func (m Mesh[A]) numbers() []int {
	if m.subset != nil {
		return m.subset
	}
	all := make([]int, m.Size())
	for i := range all {
		all[i] = i
	}
	return all
}

// Name returns the name of the whole mesh.
func (m Mesh[A]) Name() string {
	if m.address == nil {
		return ""
	}
	return m.address.Name
}

// Size returns the number of members, lost and stopped ones too.
func (m Mesh[A]) Size() int {
	if m.subset != nil || m.address == nil {
		return len(m.subset)
	}
	return len(m.address.members)
}

// Member returns the i-th member. Once its process has been replaced, the Ref reaches the
// new member there. If there is no i-th, calls to the result fail.
func (m Mesh[A]) Member(i int) Ref[A] {
	err := m.check()
	if err == nil && (i < 0 || i >= m.Size()) {
		err = errs.Invalid("the mesh %q has no member %d: they are 0 to %d", m.Name(), i, m.Size()-1)
	}
	if err != nil {
		return Ref[A]{address: &address{problem: err}}
	}
	if m.subset != nil {
		i = m.subset[i]
	}
	return Ref[A]{address: m.address.members[i]}
}

// Subset returns some of m's members, which it numbers from 0 in the order given. If they
// are none, or one does not exist or is named twice, calls to the result fail.
func (m Mesh[A]) Subset(members ...int) Mesh[A] {
	subset, err := pick(m.numbers(), members, "member")
	if len(members) == 0 {
		err = errs.Invalid("it has no members")
	}
	if err != nil {
		err = fmt.Errorf("a subset of the mesh %q: %w", m.Name(), err)
	}
	if err = cmp.Or(m.check(), err); err != nil {
		return Mesh[A]{problem: err}
	}
	return Mesh[A]{address: m.address, subset: subset}
}

// Stop is [Ref.Stop] for each member whose process is not lost. Unless m is a subset, it
// also frees the name, and no replacement gets a member any more.
func (m Mesh[A]) Stop(ctx context.Context) error {
	if err := errors.Join(m.check(), checkContext(ctx)); err != nil {
		return err
	}
	if m.isOrIsAbove(m.address.system.handlerHere(ctx)) { // it cannot wait for itself
		_ = m.stop(ended)
		return nil
	}
	return m.stop(ctx)
}

// isOrIsAbove reports whether m cannot stop before handler, which may be nil, has returned.
func (m Mesh[A]) isOrIsAbove(handler *Context) bool {
	if handler == nil {
		return false
	}
	top := handler.cell
	for top.parent != nil {
		top = top.parent
	}
	return top.meshID() == m.address.ID && slices.Contains(m.numbers(), top.member)
}

func (m Mesh[A]) stop(ctx context.Context) error {
	if m.subset == nil {
		if err := m.address.system.dissolve(ctx, &m.address.layout); err != nil && !errors.Is(err, errClosed) {
			return fmt.Errorf("stopping the mesh %q: %w", m.Name(), err)
		}
		return nil
	}
	var stopping []func() error
	for _, i := range m.subset {
		stopping = append(stopping, m.address.members[i].beginStop(ctx))
	}
	var failures []error
	for _, await := range stopping {
		if err := await(); !calleeLost(ctx, err) {
			failures = append(failures, err)
		}
	}
	return errors.Join(failures...)
}

type wireMesh struct {
	Layout *layout
	Subset []int
}

func (m *Mesh[A]) set(l *layout, subset []int) error {
	t := typeOf[A]()
	if l == nil || len(l.Runs) == 0 {
		return errMalformed
	}
	if err := t.checkIs(l.Name, l.Type); err != nil {
		return err
	}
	address := newMeshAddress(l, t)
	if _, err := pick(address.members, subset, "member"); err != nil {
		return err
	}
	if *m = (Mesh[A]{address: address}); len(subset) > 0 {
		m.subset = subset
	}
	return nil
}

func (m Mesh[A]) bind(s *System) {
	if m.address != nil && m.address.system == nil {
		m.address.system = s
		for _, member := range m.address.members {
			Ref[A]{address: member}.bind(s)
		}
	}
}

// MarshalBinary lets a Mesh travel in a message. The bytes are of no other use.
func (m Mesh[A]) MarshalBinary() ([]byte, error) {
	if m.address == nil {
		return nil, m.problem
	}
	if err := m.check(); err != nil {
		return nil, err
	}
	return codec.Encode(&wireMesh{m.address.describe(m.address.system.lockedSelf()), m.subset})
}

// UnmarshalBinary is the inverse of MarshalBinary.
func (m *Mesh[A]) UnmarshalBinary(data []byte) error {
	if m == nil {
		return errs.Invalid("the Mesh to decode into is nil")
	}
	if *m = (Mesh[A]{}); len(data) == 0 {
		return nil
	}
	var w wireMesh
	if err := codec.Decode(data, &w, nil); err != nil {
		return err
	}
	return m.set(w.Layout, w.Subset)
}
