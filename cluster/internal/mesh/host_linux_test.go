package mesh

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/troupe-engine/troupe/cluster/internal/channel"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/observe/snapshot"
	"github.com/troupe-engine/troupe/internal/testkit/ranktest"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

// newHostJob returns a job whose processes have connected, perHost on each host.
func newHostJob(t *testing.T, ranks []int, perHost int, prepare func(*job)) *job {
	j := newJobOnHosts(t, channel.Kinds()[0], ranks, hostsOf(len(ranks), perHost), ranktest.Options{})
	if prepare != nil {
		prepare(j)
	}
	j.each(t, func(r *collectives.Rank) error {
		parts := make([][]int32, r.Size())
		for i := range parts {
			parts[i] = []int32{1}
		}
		_, err := collectives.AllToAll(t.Context(), r, parts)
		return errors.Join(err, collectives.Barrier(t.Context(), r))
	})
	return j
}

func (j *job) snapshot(process int) snapshot.Group {
	m, state := j.meshes[process], make(chan snapshot.Group)
	go m.group.Tell(func() {
		g := m.machine.Snapshot()
		g.Links = (*network)(m).Links()
		state <- g
	})
	return <-state
}

func (j *job) startSum(ctx context.Context, rank, n int, opts ...collectives.Option) *collectives.Pending {
	return collectives.Start(ctx, j.ranks[rank], func(ctx context.Context, r *collectives.Rank) error { return sumOnes(ctx, r, n, opts...) })
}

func TestRoundsThatFindNoBoardMeetThoseThatDid(t *testing.T) {
	j := newHostJob(t, spread(3, 1), 3, nil)
	const rounds = 3 * boardsPerRank
	var started []*collectives.Pending
	for rank := range j.ranks {
		for i := range rounds {
			if rank == 1 { // its boards go to other rounds than its peers' do, but for one
				i = (i + boardsPerRank - 1) % rounds
			}
			started = append(started, j.startSum(t.Context(), rank, 200_000, collectives.Key(fmt.Sprint(i))))
		}
		if held := j.snapshot(rank).Boards; rank == 0 && held != boardsPerRank {
			t.Errorf("the waiting calls hold %d boards, want %d", held, boardsPerRank)
		}
	}
	for _, p := range started {
		if err := p.Wait(t.Context()); err != nil {
			t.Error(err)
		}
	}
	for process := range j.meshes {
		if held := j.snapshot(process).Boards; held != 0 {
			t.Errorf("process %d still holds %d boards", process, held)
		}
	}
}

func TestAProcessThatCannotShareMemoryUsesTCPAndSaysWhy(t *testing.T) {
	j := newHostJob(t, spread(3, 1), 3, func(j *job) {
		h := &j.meshes[2].host
		h.make.Do(func() { h.noRoom = errors.New("no room at all") })
	})
	j.each(t, func(r *collectives.Rank) error { return sumOnes(t.Context(), r, 200_000) })
	links := j.snapshot(0).Links
	if len(links) != 2 || links[0].Transport != "shared memory" || links[1].Transport != channel.Kinds()[0].Name || links[1].Fallback == "" {
		t.Errorf("process 0 has the links %+v", links)
	}
	if own := j.snapshot(2).Links[0]; !strings.Contains(own.Fallback, "no room at all") {
		t.Errorf("process 2 has the link %+v", own)
	}
}

// segments counts this process's mappings and descriptors of shared memory.
func segments() int {
	text, _ := os.ReadFile("/proc/self/maps")
	files, _ := filepath.Glob("/proc/self/fd/*")
	for _, file := range files {
		target, _ := os.Readlink(file)
		text = append(text, target...)
	}
	return strings.Count(string(text), "memfd:troupe")
}

func TestClosingLeavesNoSharedMemory(t *testing.T) {
	before := segments()
	j := newHostJob(t, spread(6, 2), 3, nil)
	j.each(t, func(r *collectives.Rank) error { return sumOnes(t.Context(), r, 200_000) })
	during := segments()
	j.close()
	if after := segments(); during <= before || after != before {
		t.Errorf("there were %d segments before, %d during and %d after", before, during, after)
	}
}

type countingWriter struct {
	io.Writer
	bytes *atomic.Int64
}

func (w countingWriter) Write(p []byte) (int, error) {
	w.bytes.Add(int64(len(p)))
	return w.Writer.Write(p)
}

func TestOnlyWhatMustCrossHostsDoes(t *testing.T) {
	const size, bytes = 8, 2 << 20
	for _, perProcess := range testenv.Size([]int{1, 2, 4}, []int{2}) {
		var crossed atomic.Int64
		perHost := size / 2 / perProcess
		j := newHostJob(t, spread(size, perProcess), perHost, func(j *job) {
			j.wrap = func(self, peer int, c net.Conn) net.Conn {
				if self/perHost == peer/perHost {
					return c
				}
				return j.relay(c, func(to io.Writer) io.Writer { return countingWriter{to, &crossed} })
			}
		})
		for _, c := range []struct {
			name    string
			buffers int64 // that cross, both ways together
			call    func(r *collectives.Rank, x []int32) error
		}{
			{"all-reduce", 2, func(r *collectives.Rank, x []int32) error { return sumOnes(t.Context(), r, len(x)) }},
			{"broadcast", 1, func(r *collectives.Rank, x []int32) error { return collectives.Broadcast(t.Context(), r, x, 1) }},
			{"all-gather", 1, func(r *collectives.Rank, x []int32) error {
				return collectives.AllGatherInto(t.Context(), r, x, make([]int32, len(x)/size))
			}},
			{"reduce-scatter", 1, func(r *collectives.Rank, x []int32) error {
				return collectives.ReduceScatter(t.Context(), r, make([]int32, len(x)/size), x, collectives.Sum)
			}},
		} {
			crossed.Store(0)
			j.each(t, func(r *collectives.Rank) error { return c.call(r, make([]int32, bytes/4)) })
			if got, least := crossed.Load(), c.buffers*bytes; got < least || got > least+least/100 {
				t.Errorf("%s with %d ranks a process: %d bytes crossed, and %d must", c.name, perProcess, got, least)
			}
		}
	}
}

// A stallingContext stops its first caller after the call's round has committed, as if
// the process were frozen.
type stallingContext struct {
	context.Context
	moving          func() bool
	reached, resume chan struct{}
	done            atomic.Bool
}

func (c *stallingContext) Err() error {
	if c.moving() && !c.done.Swap(true) {
		close(c.reached)
		<-c.resume
	}
	return c.Context.Err()
}

func inBoardWait() bool {
	stack := make([]byte, 8<<10)
	return strings.Contains(string(stack[:runtime.Stack(stack, false)]), "(*mover).Await")
}

func TestARankThatStallsOnTheBoardsCostsOnlyThatRound(t *testing.T) {
	j := newHostJob(t, spread(2, 1), 2, nil)
	stall := func(ctx context.Context) *stallingContext {
		return &stallingContext{Context: ctx, moving: inBoardWait, reached: make(chan struct{}), resume: make(chan struct{})}
	}
	// A rank looks at its context only once it has stopped spinning. With no spinning, the
	// first to post in any of the round's many steps does so.
	for _, m := range j.meshes {
		m.poller.spins.Store(0)
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	contexts, ended := []*stallingContext{stall(ctx), stall(ctx)}, []chan error{make(chan error, 1), make(chan error, 1)}
	for rank, r := range j.ranks {
		go func() { ended[rank] <- sumOnes(contexts[rank], r, 8<<20) }()
	}
	stalled := 0
	select {
	case <-contexts[0].reached:
	case <-contexts[1].reached:
		stalled = 1
	case err := <-ended[0]:
		t.Fatalf("the round ended with %v, and no rank had waited", err)
	}
	close(contexts[1-stalled].resume)
	cancel()
	if err := <-ended[1-stalled]; !errors.Is(err, context.Canceled) {
		t.Errorf("the other rank got %v", err)
	}

	// The board that the stalled rank is about to read now serves another round.
	j.each(t, func(r *collectives.Rank) error { return sumOnes(t.Context(), r, 1<<20, collectives.Key("meanwhile")) })
	close(contexts[stalled].resume)
	if err := <-ended[stalled]; !errors.Is(err, context.Canceled) {
		t.Errorf("the stalled rank got %v", err)
	}
	j.each(t, func(r *collectives.Rank) error { return sumOnes(t.Context(), r, 1<<20) })
}
