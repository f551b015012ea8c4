package actors

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/troupe-engine/troupe/internal/errs"
)

const maxNameBytes = 256

func checkName(name string) error {
	switch {
	case len(name) > maxNameBytes:
		return errs.Invalid("the name has %d bytes, and the limit is %d", len(name), maxNameBytes)
	case strings.ContainsAny(name, "/#"):
		return errs.Invalid("a name cannot have / or # in it")
	}
	return nil
}

func madeUpName(t *actorType, id uint64) string { return t.short + "#" + strconv.FormatUint(id, 36) }

func errTaken(name string) error { return errs.New(errs.AlreadyExists, "the name %q is taken", name) }

// checkFree needs the lock.
func (s *System) checkFree(name string) error {
	if s.names[name] != nil || s.meshNames[name] != nil {
		return errTaken(name)
	}
	return nil
}

// A claim holds a name while the other processes are asked whether they have it. Of two
// that meet, the one with the lower id wins, so no process has to keep the job's names.
type claim struct {
	id          uint64
	beaten, won bool
}

// claim keeps others from taking name, until unclaim.
func (s *System) claim(ctx context.Context, name string, id uint64) (unclaim func(), err error) {
	if name == "" {
		return func() {}, nil
	}
	c := &claim{id: id}
	s.mu.Lock()
	if err = s.checkFree(name); err == nil && s.claims[name] != nil {
		err = errTaken(name)
	}
	if err != nil {
		s.mu.Unlock()
		return nil, err
	}
	s.claims[name] = c
	s.mu.Unlock()
	unclaim = func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.claims, name)
	}

	err = awaitReachable(ctx, s.askOthers(ctx, request{Kind: claimRequest, Name: name, ID: id}))
	s.mu.Lock()
	if err == nil && c.beaten {
		err = errTaken(name)
	}
	c.won = err == nil
	s.mu.Unlock()
	if err != nil {
		unclaim()
		return nil, err
	}
	return unclaim, nil
}

// yieldName answers another process's claim.
func (s *System) yieldName(name string, id uint64) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if own := s.claims[name]; own != nil {
		if own.won || own.id < id {
			return errTaken(name)
		}
		own.beaten = true
	}
	return s.checkFree(name)
}

// Find returns the actor of that name, in whichever process it is. If no process that
// answers has it, the error is troupe.ErrNotFound. A mesh's members are called NAME/0 and so on.
func Find[A any](ctx context.Context, s *System, name string) (Ref[A], error) {
	found, err := s.find(ctx, name)
	if err == nil && found.Actor == nil {
		err = errs.Invalid("%q is a mesh: use FindMesh", name)
	}
	var r Ref[A]
	if err == nil {
		err = r.set(found.Actor)
	}
	if err != nil {
		return Ref[A]{}, err
	}
	r.bind(s)
	return r, nil
}

// FindMesh is [Find] for a mesh. It waits for members that are on their way to their processes,
// but not for their constructors, so those can look for their own mesh.
func FindMesh[A any](ctx context.Context, s *System, name string) (Mesh[A], error) {
	found, err := s.find(ctx, name)
	if err == nil && found.Mesh == nil {
		err = errs.Invalid("%q is one actor: use Find", name)
	}
	var m Mesh[A]
	if err == nil {
		err = m.set(found.Mesh, nil)
	}
	if err != nil {
		return Mesh[A]{}, err
	}
	m.bind(s)
	return m, nil
}

// find takes the first process that has the name, so one that is frozen delays only a miss.
func (s *System) find(ctx context.Context, name string) (answer, error) {
	if err := s.check(ctx); err != nil {
		return answer{}, err
	}
	q := request{Kind: findRequest, Name: name}
	found, err := s.ask(ctx, nil, false, q).Wait(ctx)
	if !errors.Is(err, errs.NotFound) {
		return found, err
	}
	asked := s.askOthers(ctx, q)
	ended := make(chan *Future[answer], len(asked))
	for _, f := range asked {
		defer f.abandon(context.Canceled)
		f.afterwards(func(error) { ended <- f })
	}
	for range asked {
		select {
		case f := <-ended:
			found, failure := f.Wait(ctx)
			if failure == nil {
				return found, nil
			}
			if errors.Is(failure, errs.Unavailable) {
				err = errs.New(errs.NotFound, "no actor or mesh is called %q, unless in a process that did not answer: %v", name, failure)
			}
		case <-ctx.Done():
			return answer{}, fmt.Errorf("finding %q: %w", name, errs.FromContext(ctx))
		}
	}
	return answer{}, err
}

func (s *System) serveFind(name string) (answer, waiting, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	found, err := s.findHere(name)
	var unplaced []context.Context
	if found.Mesh != nil {
		unplaced = s.meshNames[name].unplaced()
	}
	if len(unplaced) == 0 {
		return found, nil, err
	}
	return answer{}, func(ctx context.Context) (answer, error) {
		for _, placing := range unplaced {
			select {
			case <-placing.Done():
			case <-ctx.Done():
				return answer{}, errs.FromContext(ctx)
			}
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		return s.findHere(name) // its spawning may have failed
	}, nil
}

// findHere needs the lock.
func (s *System) findHere(name string) (answer, error) {
	if s.closed {
		return answer{}, errClosed
	}
	if a := s.names[name]; a != nil {
		return answer{Actor: a.describe(s.self())}, nil
	}
	if m := s.meshNames[name]; m != nil {
		return answer{Mesh: m.describe(s.self())}, nil
	}
	return answer{}, errs.New(errs.NotFound, "no actor or mesh is called %q", name)
}
