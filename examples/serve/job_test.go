//go:build linux

package main

import (
	"context"
	"crypto/rand"
	"errors"
	"testing"
	"time"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/cluster"
	"github.com/troupe-engine/troupe/internal/loopback"
)

// joiningShard returns the settings of process 0, and the life of a shard that has been told to stop.
func joiningShard(t *testing.T, grace time.Duration) (first cluster.Config, takePart func() error) {
	before := joinGrace
	joinGrace = grace
	p := &process{settings: settings{vectors: 4, dim: 2, replicas: 1, inFlight: 1}, eng: must(troupe.New(troupe.WithCPUs(2)))}
	t.Cleanup(func() { joinGrace = before; p.eng.Close() })
	first = cluster.Config{Size: 1, Addr: must(loopback.FreeAddr()), Secret: rand.Text(), Rolling: true}
	added := first
	added.Rank, added.Size = 1, 2
	stopping, stop := context.WithCancel(t.Context())
	stop()
	return first, func() error { return p.takePart(stopping, added, must(p.newShard(2, 0))) }
}

func TestAShardThatIsStoppedWhileItJoinsDrains(t *testing.T) {
	cfg, takePart := joiningShard(t, patience)
	eng := must(troupe.New())
	defer eng.Close()
	must(cluster.Join(t.Context(), eng, cfg))
	if err := takePart(); !errors.Is(err, errStopped) {
		t.Errorf("it ended with %v, and not after draining", err)
	}
}

func TestAStoppedShardDoesNotWaitForAnAbsentFront(t *testing.T) {
	_, takePart := joiningShard(t, 0)
	if err := takePart(); !errors.Is(err, context.Canceled) {
		t.Errorf("it ended with %v", err)
	}
}
