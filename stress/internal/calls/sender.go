package calls

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/actors"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/stress/internal/trial"
)

// Spawn starts a mesh of members that are always restarted.
func Spawn(ctx context.Context, s *actors.System, where actors.Placement, d *trial.Dice) (actors.Mesh[Member], error) {
	return actors.SpawnMesh[Member](ctx, s, "members", where, struct{}{},
		actors.MailboxLimit(trial.Pick(d, 1, 4, 1024)), actors.Restarts(1<<30, 0, 0))
}

// Orders say what one sender is to do.
type Orders struct {
	Mesh  actors.Mesh[Member]
	Seed  uint64 // which also names the sender
	Calls int
	// Doomed names a process that may be lost meanwhile, as errors do.
	Doomed string
	// Handover says that the doomed process has the mesh's first member, and so orders its calls.
	Handover bool
	// Cut says that connections may break meanwhile, and take notes with them.
	Cut bool
}

type sender struct {
	Orders
	ctx     context.Context
	dice    *trial.Dice
	number  int
	sure    []int // by member
	started []func() error
	faults  int
	running sync.WaitGroup
}

// Send carries out orders, and returns how many faults it injected and the first thing that was wrong.
func Send(ctx context.Context, o Orders) (faults int, err error) {
	s := &sender{Orders: o, dice: trial.NewDice(o.Seed), sure: make([]int, o.Mesh.Size())}
	var stop func()
	s.ctx, stop = context.WithCancel(ctx)
	defer s.running.Wait()
	defer stop()
	for i := 0; i < o.Calls && err == nil; i++ {
		s.dice.Dawdle()
		err = trial.Pick(s.dice, s.one, s.one, s.one, s.tell, s.all, s.quorum)()
		for err == nil && len(s.started) > 0 && (i == o.Calls-1 || s.dice.OneIn(3)) {
			err, s.started = s.started[0](), s.started[1:]
		}
	}
	for member := 0; member < o.Mesh.Size() && err == nil; member++ { // these show whether the last Tells came
		n := s.sureNote(s.next(), member)
		r, failure := actors.Call(s.ctx, o.Mesh.Member(member), (*Member).Take, n)
		err = s.judge(n, nil, failure, map[int]Receipt{member: r})
	}
	return s.faults, err
}

func (s *sender) next() Note {
	s.number++
	n := Note{Sender: s.Seed, Number: s.number}
	if s.dice.OneIn(8) {
		n.Load = load(strings.Repeat(n.mark(), 1<<s.dice.IntN(14)))
	}
	return n
}

func (s *sender) sureNote(n Note, member int) Note {
	n.Sure, n.Before, s.sure[member] = !s.Cut, s.sure[member], n.Number
	return n
}

// faulty returns a note that may have a fault for victim, and a context that may end with the cause.
func (s *sender) faulty(victim int) (n Note, ctx context.Context, cause error) {
	n, ctx = s.next(), s.ctx
	if n.Victim = victim; s.dice.OneIn(5) {
		n.Fault = trial.Pick(s.dice, fails, panics, exits, blocks)
		s.faults++
	}
	if n.Fault != blocks && !s.dice.OneIn(6) {
		return n, ctx, nil
	}
	s.faults++
	if s.dice.OneIn(2) {
		ctx, cancel := context.WithTimeout(ctx, time.Duration(s.dice.Between(1, 2000))*time.Microsecond)
		context.AfterFunc(s.ctx, cancel)
		return n, ctx, context.DeadlineExceeded
	}
	ctx, cancel := context.WithCancel(ctx)
	d := s.dice.Fork()
	s.running.Go(func() {
		d.Linger()
		cancel()
	})
	return n, ctx, context.Canceled
}

// nowOrLater runs the check of a started call.
func (s *sender) nowOrLater(check func() error) error {
	if s.dice.OneIn(2) {
		return check()
	}
	s.started = append(s.started, check)
	return nil
}

func (s *sender) one() error {
	member := s.dice.IntN(s.Mesh.Size())
	n, ctx, cause := s.faulty(member)
	if cause == nil {
		n = s.sureNote(n, member)
	}
	if s.dice.OneIn(2) {
		r, err := actors.Call(ctx, s.Mesh.Member(member), (*Member).Take, n)
		return s.judge(n, cause, err, map[int]Receipt{member: r})
	}
	f := actors.Start(ctx, s.Mesh.Member(member), (*Member).Take, n)
	return s.nowOrLater(func() error {
		r, err := f.Wait(s.ctx)
		return s.judge(n, cause, err, map[int]Receipt{member: r})
	})
}

func (s *sender) tell() error {
	member := s.dice.IntN(s.Mesh.Size())
	n := s.sureNote(s.next(), member)
	told := n
	if s.dice.OneIn(8) {
		told.Fault, told.Victim = panics, member
		s.faults++
	}
	return s.judge(n, nil, actors.Tell(s.ctx, s.Mesh.Member(member), (*Member).Take, told), nil)
}

func (s *sender) all() error {
	members := s.dice.Perm(s.Mesh.Size())[:s.dice.Between(1, s.Mesh.Size())]
	n, ctx, cause := s.faulty(trial.Pick(s.dice, members...))
	n.Sum = true
	f := actors.StartAll(ctx, s.Mesh.Subset(members...), (*Member).Take, n)
	return s.nowOrLater(func() error {
		replies, err := f.Wait(s.ctx)
		receipts := map[int]Receipt{}
		for i, r := range replies {
			receipts[members[i]] = r
		}
		if err == nil && len(receipts) != len(members) {
			return fmt.Errorf("%d members gave %d replies", len(members), len(replies))
		}
		return s.judge(n, cause, err, receipts)
	})
}

func (s *sender) quorum() error {
	size := s.Mesh.Size()
	n, ctx, cause := s.faulty(s.dice.IntN(size))
	k := max(size-1, 1)
	receipts, err := actors.CallQuorum(ctx, s.Mesh, k, (*Member).Take, n)
	if _, replied := receipts[n.Victim]; err == nil && (len(receipts) < k || replied && n.Fault != none) {
		return fmt.Errorf("a quorum of %d for %+v has %v", k, n, receipts)
	}
	if size > 1 && (err == nil || cause == nil && s.Doomed == "" && !s.Cut) {
		n.Fault = none // one fault must not fail it
	}
	return s.judge(n, cause, err, receipts)
}

// judge returns what is wrong with the outcome of a note.
func (s *sender) judge(n Note, cause, err error, receipts map[int]Receipt) error {
	if err != nil {
		if s.explains(n, cause, err) {
			return nil
		}
		return fmt.Errorf("%+v failed: %w", n, err)
	}
	if n.Fault != none {
		return fmt.Errorf("%+v succeeded", n)
	}
	sum := 0
	for member := range receipts {
		if n.Sum {
			sum += n.share(member)
		}
	}
	for member, got := range receipts {
		if want := (Receipt{n.Sender, n.Number, member, sum, "", n.Load}); got != want {
			return fmt.Errorf("got %+v, want %+v", got, want)
		}
	}
	return nil
}

func (s *sender) explains(n Note, cause, err error) bool {
	says := func(text string) bool { return strings.Contains(err.Error(), text) }
	switch {
	case cause != nil && errors.Is(err, cause):
		return true
	case (n.Fault == fails || n.Fault == panics) && says(n.mark()):
		return errors.Is(err, troupe.ErrInternal) == (n.Fault == panics)
	case n.Fault == exits && errors.Is(err, troupe.ErrInternal):
		return says("Goexit")
	case n.Sum && s.Handover && says("the mesh's processes changed"):
		return errors.Is(err, troupe.ErrUnavailable)
	}
	return errors.Is(err, collectives.ErrPeerLost) && (s.Cut || s.Doomed != "" && says(s.Doomed))
}
