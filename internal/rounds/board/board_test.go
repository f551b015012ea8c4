package board

import (
	"iter"
	"math/rand/v2"
	"testing"

	"go.uber.org/goleak"

	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.Cleanup(testenv.Exit)) }

func nobodyGone(int) bool { return false }

type host struct {
	memories []Memory
	pools    []Pool
}

func newHost(processes, boards int) *host {
	h := &host{pools: make([]Pool, processes)}
	for range processes {
		h.memories = append(h.memories, Memory{elem.Alloc(Bytes(boards, 64)), 64})
	}
	return h
}

// begin gives each process a meeting, on its first board.
func (h *host) begin(t *testing.T, serial uint64) (meetings []*Meeting) {
	for own := range h.pools {
		if n := h.pools[own].Take(h.memories[own], serial, nobodyGone); n != 1 {
			t.Fatalf("process %d got board %d", own, n)
		}
		m := NewMeeting(own, len(h.pools))
		for rank, memory := range h.memories {
			m.Add(rank, serial, memory, 1)
		}
		meetings = append(meetings, m)
	}
	return meetings
}

// Ranks are interleaved at random between any two of their accesses. Some give up and
// reuse their boards at once, and the others reuse theirs as soon as they may.
func TestARankThatFinishesHasReadOnlyItsOwnRound(t *testing.T) {
	const ranks, steps = 3, 4
	h := newHost(ranks, 1)
	spoiled, finishes := 0, 0
	for seed := range testenv.Size[uint64](3000, 750) {
		random, serial := rand.New(rand.NewPCG(seed, 0)), 2*seed+1
		quitter, quitsAt := random.IntN(2*ranks), random.IntN(60)
		var next [ranks]func() (struct{}, bool)
		done := 0
		for own, m := range h.begin(t, serial) {
			var stop func()
			next[own], stop = iter.Pull(func(yield func(struct{}) bool) {
				turns, right := 0, true
				goesOn := func() bool {
					turns++
					return yield(struct{}{}) && (own != quitter || turns < quitsAt) && turns < 2000
				}
				finished := func() bool {
					for step := range byte(steps) {
						if m.Next()[0] = step; !goesOn() {
							return false
						}
						for m.Post(func(int) {}); m.Awaited() != Nobody; {
							if !goesOn() {
								return false
							}
						}
						for seat := range ranks {
							if !goesOn() {
								return false
							}
							right = right && m.Shown(seat)[0] == step
						}
					}
					return goesOn() && m.Finish()
				}()
				switch {
				case finished && !right:
					t.Fatalf("seed %d: rank %d finished with another round's data", seed, own)
				case finished:
					done++
					h.pools[own].Release(1, m)
				default:
					if h.pools[own].Release(1, nil); !right {
						spoiled++
					}
				}
				for h.pools[own].Take(h.memories[own], serial+1, nobodyGone) == 0 {
					yield(struct{}{})
				}
				slots := h.memories[own].slots(1)
				slots[0], slots[len(slots)/2] = 0xff, 0xff
				h.pools[own].Release(1, nil)
			})
			defer stop()
		}
		for running := ranks; running > 0; {
			own := random.IntN(ranks)
			for burst := 1 + random.IntN(8); burst > 0 && next[own] != nil; burst-- {
				if _, more := next[own](); !more {
					next[own] = nil
					running--
				}
			}
		}
		if finishes += done; quitter >= ranks && done != ranks {
			t.Fatalf("seed %d: nobody gave up, and %d ranks finished", seed, done)
		}
	}
	if spoiled == 0 || finishes == 0 {
		t.Errorf("%d ranks read a reused board, and %d finished: the test tried too little", spoiled, finishes)
	}
}

func TestABoardWaitsOnlyForReadersThatAreNotLost(t *testing.T) {
	h := newHost(2, 2)
	m := h.begin(t, 1)
	m[0].Post(nil)
	m[1].Post(nil)
	if !m[0].Finish() {
		t.Fatal("rank 0 did not finish")
	}
	pool := &h.pools[0]
	pool.Release(1, m[0])
	if got := [3]Number{pool.Take(h.memories[0], 2, nobodyGone), pool.Take(h.memories[0], 3, nobodyGone), pool.Take(h.memories[0], 4, func(rank int) bool { return rank == 1 })}; got != [3]Number{2, 0, 1} {
		t.Errorf("it gave boards %v", got)
	}
	if m[1].Finish() || m[1].Awaited() != 0 {
		t.Error("the rank that was taken for lost did not notice")
	}
}

func TestTheStepsOfABoardsNextRoundDoNotCountInTheLast(t *testing.T) {
	h := newHost(2, 1)
	frozen := h.begin(t, 1)[1]
	frozen.Post(nil)
	h.pools[0].Release(1, nil)
	next := NewMeeting(0, 1)
	next.Add(0, 2, h.memories[0], h.pools[0].Take(h.memories[0], 2, nobodyGone))
	if next.Post(nil); frozen.Awaited() != 0 || frozen.Finish() {
		t.Error("a rank took another round's step for its own")
	}
}

func TestPostWakesThoseWhoSleepForIt(t *testing.T) {
	m := newHost(3, 1).begin(t, 1)
	m[1].SleepFor(0)
	m[2].SleepFor(1)
	var woken []int
	if m[0].Post(func(seat int) { woken = append(woken, seat) }); len(woken) != 1 || woken[0] != 1 {
		t.Errorf("it woke %v", woken)
	}
}

func TestABoardThatDoesNotExistIsRefused(t *testing.T) {
	memory := newHost(1, 2).memories[0]
	for n, want := range map[Number]bool{-1: false, 0: false, 1: true, 2: true, 3: false} {
		if got := NewMeeting(0, 1).Add(0, 1, memory, n); got != want || NewMeeting(0, 1).Add(0, 1, Memory{memory.Bytes[:10], 64}, n) {
			t.Errorf("board %d: %t", n, got)
		}
	}
}
