package troupe

import (
	"slices"
	"sync"

	"github.com/troupe-engine/troupe/internal/observe/snapshot"
)

// nodes lists the engine's parts in jobs of several processes, for its snapshots.
type nodes struct {
	mu    sync.Mutex
	shown []*func() snapshot.Node
}

func (e *inside) Show(node func() snapshot.Node) (hide func(), err error) {
	stopWatching, err := e.rounds.Observer.WatchNode(node)
	if err != nil {
		return nil, err
	}
	n := &e.nodes
	n.mu.Lock()
	defer n.mu.Unlock()
	n.shown = append(n.shown, &node)
	return func() {
		stopWatching()
		n.mu.Lock()
		defer n.mu.Unlock()
		n.shown = slices.DeleteFunc(n.shown, func(other *func() snapshot.Node) bool { return other == &node })
	}, nil
}

func (n *nodes) snapshot() (all []snapshot.Node) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, node := range n.shown {
		all = append(all, (*node)())
	}
	return all
}
