package troupe

import (
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/observe/snapshot"
)

// userActors is what an engine knows of package actors, which lies above it.
type userActors struct {
	snapshot  func() snapshot.Actors
	inHandler func() bool
}

func (e *inside) ShowActors(actors func() snapshot.Actors, inHandler func() bool) (hide func(), err error) {
	if !e.actors.CompareAndSwap(nil, &userActors{actors, inHandler}) {
		return nil, errs.New(errs.AlreadyExists, "the engine has a system of actors already")
	}
	stopWatching, err := e.rounds.Observer.WatchActors(actors)
	if err != nil {
		e.actors.Store(nil)
		return nil, err
	}
	return func() {
		stopWatching()
		e.actors.Store(nil)
	}, nil
}

func (e *inside) snapshotActors() snapshot.Actors {
	if actors := e.actors.Load(); actors != nil {
		return actors.snapshot()
	}
	return snapshot.Actors{}
}
