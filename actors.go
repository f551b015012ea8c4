package troupe

import (
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/observe/snapshot"
)

func (e *inside) ShowActors(actors func() snapshot.Actors) (hide func(), err error) {
	if !e.actors.CompareAndSwap(nil, &actors) {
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
		return (*actors)()
	}
	return snapshot.Actors{}
}
