package mesh

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/bits"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/troupe-engine/troupe/cluster/internal/channel"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/rounds/groups"
	"github.com/troupe-engine/troupe/internal/rounds/round"
	"github.com/troupe-engine/troupe/internal/testkit/ranktest"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

func (j *job) each(t *testing.T, f func(r *collectives.Rank) error) {
	t.Helper()
	var all sync.WaitGroup
	for _, r := range j.ranks {
		all.Go(func() {
			if err := f(r); err != nil {
				t.Errorf("rank %d: %v", r.ID(), err)
			}
		})
	}
	all.Wait()
}

// sumOnes all-reduces n ones, and checks every element.
func sumOnes(ctx context.Context, r *collectives.Rank, n int, opts ...collectives.Option) error {
	x := slices.Repeat([]int32{1}, n)
	if err := collectives.AllReduce(ctx, r, x, x, collectives.Sum, opts...); err != nil {
		return err
	}
	if !allAre(x, int32(r.Size())) {
		return errors.New("wrong sum")
	}
	return nil
}

// allAre compares x with itself one place on, since the race detector makes a loop slow.
func allAre[T comparable](x []T, want T) bool {
	return x[0] == want && bytes.Equal(elem.Bytes(x[1:]), elem.Bytes(x[:len(x)-1]))
}

func TestAllReduceTakesAboutLogNConnections(t *testing.T) {
	testenv.Slow(t)
	eachChannel(t, func(t *testing.T, kind channel.Kind) {
		for _, n := range []int{2, 8, 12, 16} {
			j := newJob(t, kind, spread(n, 1), ranktest.Options{})
			j.each(t, func(r *collectives.Rank) error {
				return errors.Join(sumOnes(t.Context(), r, 1), sumOnes(t.Context(), r, 100_000))
			})
			for process, m := range j.meshes {
				if got, limit := m.Connections(), bits.Len(uint(n-1))+n%8/2; got > limit {
					t.Errorf("process %d of %d has %d connections, want %d at most", process, n, got, limit)
				}
			}
		}
	})
}

// connect has process 0 dial, so that there is only one connection to wrap.
func (j *job) connect(t *testing.T) {
	t.Helper()
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if err := collectives.Barrier(cancelled, j.ranks[0]); err == nil {
		t.Fatal("a cancelled barrier succeeded")
	}
	scope, err := collectives.Open(t.Context(), j.ranks[0], nil)
	scope.Leave(nil)
	scope, acceptErr := collectives.Accept(t.Context(), j.ranks[1], 0)
	scope.Leave(nil)
	if err := errors.Join(err, acceptErr, collectives.Abort(j.ranks[1], nil)); err != nil {
		t.Fatal(err)
	}
}

func TestACancelInMidChunkLeavesTheBufferAloneAndTheConnectionUsable(t *testing.T) {
	eachChannel(t, func(t *testing.T, kind channel.Kind) {
		j := newJob(t, kind, spread(2, 1), ranktest.Options{})
		v := j.stallAfter(1, 4*chunkBytes+1000)
		j.connect(t)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		buffers := [][]byte{bytes.Repeat([]byte{7}, 10<<20), make([]byte, 10<<20)}
		broadcast := func(ctx context.Context, r *collectives.Rank) error {
			return collectives.Broadcast(ctx, r, buffers[r.ID()], 0)
		}
		sender, receiver := collectives.Start(t.Context(), j.ranks[0], broadcast), collectives.Start(ctx, j.ranks[1], broadcast)
		<-v.reached
		cancel()
		for _, p := range []*collectives.Pending{sender, receiver} {
			if err := p.Wait(t.Context()); !errors.Is(err, context.Canceled) {
				t.Errorf("got %v, want the cancel", err)
			}
		}
		clear(buffers[1])
		v.open()
		j.each(t, func(r *collectives.Rank) error { return sumOnes(t.Context(), r, 1<<20) })
		if !allAre(buffers[1], 0) {
			t.Error("the buffer was written after its call had returned")
		}
	})
}

// No goroutine waits for the call of an op, so its job has no context that could end it.
func TestACancelJustBeforeTheCommitEndsAnOpWhoseDataIsStuck(t *testing.T) {
	j := newJob(t, channel.Kinds()[0], spread(2, 1), ranktest.Options{})
	step, data := j.stallAfter(0, 0), j.stallAfter(1, 4*chunkBytes)
	defer data.open()
	ended := []chan error{make(chan error, 1), make(chan error, 1)}
	start := func(rank int) groups.Scope {
		series, x := j.meshes[rank].Group().NewSeries(t.Context()), make([]byte, 32<<20)
		t.Cleanup(func() { runtime.KeepAlive(series) })
		op := series.Round("key", rank, 1)
		op.Start(rank, groups.Request{Kind: round.AllReduce, Type: elem.Uint8, Op: elem.Sum, Src: x, Dst: x, HasDeadline: true},
			func(_ groups.Result, err error) { ended[rank] <- err })
		return op
	}
	start(1)
	<-step.reached
	start(0).Abort(0, context.Canceled, func(error) {})
	step.open()
	select {
	case err := <-ended[0]:
		if !errors.Is(err, context.Canceled) {
			t.Errorf("got %v, want the cancel", err)
		}
	case <-time.After(30 * time.Second):
		t.Error("the cancel was lost")
	}
}

func TestRoundsSentFarAheadPassTheCreditAndStillAddUp(t *testing.T) {
	testenv.Slow(t)
	eachChannel(t, func(t *testing.T, kind channel.Kind) {
		const rounds, elements = 300, 16 << 10 // 19 MiB in all
		j := newJob(t, kind, spread(2, 1), ranktest.Options{})
		var started []*collectives.Pending
		for range rounds {
			started = append(started, collectives.Start(t.Context(), j.ranks[0], func(ctx context.Context, r *collectives.Rank) error {
				return sumOnes(ctx, r, elements)
			}))
		}
		j.each(t, func(r *collectives.Rank) error { return sumOnes(t.Context(), r, 1<<20, collectives.Key("meanwhile")) })
		for _, p := range started {
			if err := errors.Join(sumOnes(t.Context(), j.ranks[1], elements), p.Wait(t.Context())); err != nil {
				t.Fatal(err)
			}
		}
	})
}

func TestLeavingFailsOnlyTheRoundsThatTheLeaverDidNotFinish(t *testing.T) {
	eachChannel(t, func(t *testing.T, kind channel.Kind) {
		for _, watched := range []bool{true, false} {
			j := newJob(t, kind, spread(4, 1), ranktest.Options{})
			for _, m := range j.meshes {
				if !watched {
					m.Unwatched()
				}
			}
			j.each(t, func(r *collectives.Rank) error {
				if err := sumOnes(t.Context(), r, 1<<20); err != nil || r.ID() == 2 {
					j.leave(r.ID())
					return err
				}
				err := sumOnes(t.Context(), r, 1)
				if failed, ok := errors.AsType[*collectives.RoundError](err); !ok || failed.Rank != 2 || !errors.Is(err, collectives.ErrPeerLost) {
					return errors.Join(errors.New("want rank 2 lost"), err)
				}
				return nil
			})
		}
	})
}

func TestAProcessWithNoConnectionHearsOfFailedWorkInTheFarewell(t *testing.T) {
	j, heard := newJob(t, channel.Kinds()[0], spread(2, 1), ranktest.Options{}), make(chan error, 1)
	j.meshes[1].cfg.Dial = func(context.Context, int) (Conn, error) { return nil, errors.New("not in time") }
	j.meshes[0].BeginWork(t.Context(), func(_ int, cause error) { heard <- cause })
	j.meshes[1].BeginWork(t.Context(), nil)
	j.meshes[1].EndWork(errors.New("its disk is full"))
	j.leave(1)
	select {
	case cause := <-heard:
		if !strings.Contains(cause.Error(), "its disk is full") {
			t.Errorf("it heard %q", cause)
		}
	case <-time.After(30 * time.Second):
		t.Error("it has not heard")
	}
}

func TestAQuorumGoesOnWithoutALostRank(t *testing.T) {
	eachChannel(t, func(t *testing.T, kind channel.Kind) {
		j := newJob(t, kind, spread(3, 1), ranktest.Options{})
		j.ranks = j.ranks[:2]
		j.each(t, func(r *collectives.Rank) error {
			var contributors []int
			x := []float32{float32(r.ID())}
			p := collectives.Start(t.Context(), r, func(ctx context.Context, r *collectives.Rank) error {
				return collectives.Reduce(ctx, r, x, x, collectives.Mean, 1, collectives.Quorum(2, time.Hour, &contributors))
			})
			j.meshes[r.ID()].Lost(2, io.EOF)
			if err := p.Wait(t.Context()); err != nil || r.ID() == 0 {
				return err
			}
			if x[0] != 0.5 || !slices.Equal(contributors, []int{0, 1}) {
				t.Errorf("got %v from %v", x, contributors)
			}
			return nil
		})
	})
}

func TestRecallGivesTheVerdictThatACallCouldNotLearn(t *testing.T) {
	eachChannel(t, func(t *testing.T, kind channel.Kind) {
		j := newJob(t, kind, spread(2, 1), ranktest.Options{})
		for _, vote := range []bool{true, false} {
			lost := errors.New("the answer was lost")
			if vote {
				lost = fmt.Errorf("%w: %w", collectives.ErrUndecided, lost) // as the membership says it
			}
			j.keeperErr = func() error { return lost }
			failures := make([]error, 2)
			j.each(t, func(r *collectives.Rank) error {
				_, failures[r.ID()] = collectives.Agree(t.Context(), r, vote || r.ID() == 0)
				return nil
			})
			j.keeperErr = nil
			for _, err := range failures {
				if want := "agree failed: the verdict is unknown: the answer was lost"; fmt.Sprint(err) != want {
					t.Errorf("got %q, want %q", err, want)
				}
				if got, recallErr := collectives.Recall(t.Context(), err); !errors.Is(err, collectives.ErrUndecided) || got != vote || recallErr != nil {
					t.Errorf("after %v: got %v, %v; want %v", err, got, recallErr, vote)
				}
			}
		}
	})
}

// loseOneAnswer has the keeper's first answer go missing.
func (j *job) loseOneAnswer() {
	var asked atomic.Bool
	j.keeperErr = func() error {
		if asked.Swap(true) {
			return nil
		}
		return errors.New("the answer was lost")
	}
}

func TestARankWhoseAtomicSplitFailsHasLeftTheSubgroup(t *testing.T) {
	eachChannel(t, func(t *testing.T, kind channel.Kind) {
		j := newJob(t, kind, spread(2, 1), ranktest.Options{})
		j.loseOneAnswer()
		j.each(t, func(r *collectives.Rank) error {
			sub, err := collectives.Split(t.Context(), r, 0, 0, collectives.Atomic())
			if err == nil { // the other rank has not learned the verdict
				err = collectives.Barrier(t.Context(), sub)
			}
			if err == nil || !strings.Contains(err.Error(), "the answer was lost") {
				t.Errorf("rank %d got %v", r.ID(), err)
			}
			return nil
		})
	})
}

// A rank that is undecided leaves the subgroup with that cause, which fails the other's round.
func TestOnlyTheCallThatVotedIsUndecided(t *testing.T) {
	for _, ranks := range [][]int{{2}, {1, 1}} {
		j := newJob(t, channel.Kinds()[0], ranks, ranktest.Options{})
		j.loseOneAnswer()
		j.each(t, func(r *collectives.Rank) error {
			sub, err := collectives.Split(t.Context(), r, 0, 0, collectives.Atomic())
			if err != nil {
				_, err = collectives.Recall(t.Context(), err)
				return err
			}
			if _, err = collectives.Agree(t.Context(), sub, false); errors.Is(err, collectives.ErrUndecided) || !errors.Is(err, errs.Unavailable) {
				t.Errorf("%v: an Agree that the other rank never came to gave %v", ranks, err)
			}
			if agreed, err := collectives.Recall(t.Context(), err); err == nil {
				t.Errorf("%v: Recall says %v of that Agree", ranks, agreed)
			}
			return nil
		})
	}
}

func frame(h header, body ...byte) []byte {
	b := make([]byte, headerBytes)
	h.put(b)
	return append(b, body...)
}

func TestAMalformedFrameEndsOnlyItsConnection(t *testing.T) {
	eachChannel(t, func(t *testing.T, kind channel.Kind) {
		for want, garbage := range map[string][]byte{
			"unknown kind":      frame(header{kind: 99}),
			"the limit is":      frame(header{kind: chunkFrame, length: chunkBytes + 1, rank: 2}),
			"does not hold":     frame(header{kind: creditFrame, rank: 1}),
			"malformed message": frame(header{kind: messageFrame, length: 2}, 0xff, 0xff),
		} {
			j := newJob(t, kind, spread(3, 1), ranktest.Options{})
			near, far, err := j.socketPair()
			if err != nil {
				t.Fatal(err)
			}
			j.meshes[0].Accept(2, plainConn{far})
			if _, err := near.Write(garbage); err != nil {
				t.Fatal(err)
			}
			if why := <-j.suspicion; !strings.Contains(why.Error(), want) {
				t.Errorf("got %q, want %q", why, want)
			}
			near.Close()
			sent := collectives.Start(t.Context(), j.ranks[0], func(ctx context.Context, r *collectives.Rank) error {
				return collectives.Send(ctx, r, []int{5}, 1)
			})
			if got, err := collectives.Receive[int](t.Context(), j.ranks[1], 0); errors.Join(err, sent.Wait(t.Context())) != nil || got[0] != 5 {
				t.Errorf("the other connection gave %v, %v", got, err)
			}
		}
	})
}

// FuzzFrames feeds any bytes, cut up anyhow, to a process that has a call open.
func FuzzFrames(f *testing.F) {
	f.Add(frame(header{chunkFrame, 3, 1, 1}, 1, 2, 3), uint8(1))
	f.Add(append(frame(header{creditFrame, 9, 1, 1}), frame(header{goodbyeFrame, 1, 0, 0}, 0)...), uint8(200))
	f.Add(frame(header{messageFrame, 10, 0, 0}, 20, 2, 0, 0, 0, 0, 0, 0, 0, 0), uint8(7))
	f.Fuzz(func(t *testing.T, stream []byte, cut uint8) {
		j := newJob(t, channel.Kinds()[0], spread(2, 1), ranktest.Options{})
		open := collectives.Start(t.Context(), j.ranks[0], func(ctx context.Context, r *collectives.Rank) error {
			return sumOnes(ctx, r, 100_000)
		})
		unread := bytes.NewReader(stream)
		p := parser{link: j.meshes[0].links[1], read: func(b []byte) (int, error) { return unread.Read(b[:min(len(b), int(cut)+1)]) }}
		for steps := 0; p.step() == nil; steps++ {
			if steps > len(stream) {
				t.Fatal("the parser makes no progress")
			}
		}
		j.close()
		if err := open.Wait(t.Context()); err == nil {
			t.Error("a round succeeded that one rank never came to")
		}
	})
}

// A count that is off lets sockets be muted while a call sleeps, or never again.
func TestAKeyedRoundIsASleeperOnlyWhileItIsOpen(t *testing.T) {
	eachChannel(t, func(t *testing.T, kind channel.Kind) {
		j := newJob(t, kind, spread(2, 1), ranktest.Options{})
		ended := make(chan error, len(j.meshes))
		for rank, m := range j.meshes {
			series := m.Group().NewSeries(t.Context())
			defer runtime.KeepAlive(series)
			series.Round("key", rank, 1).Start(rank, groups.Request{Kind: round.AllGather, Type: elem.Uint8, Src: []byte{1}},
				func(_ groups.Result, err error) { ended <- err })
		}
		for range j.meshes {
			if err := <-ended; err != nil {
				t.Error(err)
			}
		}
		for process, m := range j.meshes {
			if n := m.poller.sleepers.Load(); n != 0 {
				t.Errorf("process %d counts %d sleepers, and no call is open", process, n)
			}
		}
	})
}
