package graph

import (
	"maps"
	"slices"
	"sync"

	"github.com/troupe-engine/troupe/internal/errs"
)

var errNilLibrary = errs.Invalid("the library is nil")

// A Library holds functions by name. The zero Library is empty and ready to use.
type Library struct {
	mu        sync.RWMutex
	functions map[string]*Function
}

// Add puts f in the library. A name that is taken is an already-exists error.
func (l *Library) Add(f *Function) error {
	switch {
	case l == nil:
		return errNilLibrary
	case f.orZero().op == nil:
		return errNoFunction
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.functions[f.name] != nil {
		return errs.New(errs.AlreadyExists, "the library already has a function %q", f.name)
	}
	if l.functions == nil {
		l.functions = map[string]*Function{}
	}
	l.functions[f.name] = f
	return nil
}

// Lookup returns the function of that name, or a not-found error.
func (l *Library) Lookup(name string) (*Function, error) {
	if l == nil {
		return nil, errNilLibrary
	}
	l.mu.RLock()
	defer l.mu.RUnlock()
	if f := l.functions[name]; f != nil {
		return f, nil
	}
	return nil, errs.New(errs.NotFound, "the library has no function %q", name)
}

// Remove takes a function out. Calls that are under way go on. An unknown name
// is a mistake, and so an invalid argument: [Library.Lookup] is the way to ask.
func (l *Library) Remove(name string) error {
	if l == nil {
		return errNilLibrary
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.functions[name] == nil {
		return errs.Invalid("the library has no function %q to remove", name)
	}
	delete(l.functions, name)
	return nil
}

// Names lists the functions, sorted.
func (l *Library) Names() []string {
	if l == nil {
		return nil
	}
	l.mu.RLock()
	defer l.mu.RUnlock()
	return slices.Sorted(maps.Keys(l.functions))
}
