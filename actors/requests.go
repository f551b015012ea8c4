package actors

import (
	"cmp"
	"context"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/rounds/round"
	"github.com/troupe-engine/troupe/internal/wiring/peers"
)

// A request is what one system asks of another, or of itself. Its kind says which fields count.
type request struct {
	Kind   requestKind
	Name   string       `cbor:",omitempty"`
	ID     uint64       `cbor:",omitempty"` // of an actor or a mesh
	Spec   *meshSpec    `cbor:",omitempty"`
	Roster *wireRoster  `cbor:",omitempty"`
	Token  uint64       `cbor:",omitempty"` // of a turn
	Lives  uint64       `cbor:",omitempty"` // a hash of the processes that the asker takes a mesh to be in
	Epoch  int          `cbor:",omitempty"` // of a team
	Ballot round.Ballot `cbor:",omitzero"`
	Commit bool         `cbor:",omitempty"`
}

type requestKind int

// Add only at the end.
const (
	pingRequest     requestKind = iota + 1 // is answered once all earlier calls are in their mailboxes
	claimRequest                           // may actor ID have Name?
	findRequest                            // what has Name?
	stopRequest                            // stop actor ID, and wait for that
	waitRequest                            // fail with the cause once actor ID has stopped
	spawnRequest                           // start the members of Spec, and wait for their constructors
	adoptRequest                           // start the members of Spec, unless they are there
	dissolveRequest                        // stop the members of mesh ID, and wait for that
	turnRequest                            // give Token the turn of mesh ID
	passRequest                            // Token is done with the turn
	renewRequest                           // the team of Epoch is broken
	decideRequest                          // propose Commit for Ballot
	rosterRequest                          // a client tells a worker who else is there
	placedRequest                          // every process of mesh ID has its members
)

type answer struct {
	Actor  *wireAddress `cbor:",omitempty"`
	Mesh   *layout      `cbor:",omitempty"`
	Turn   grant        `cbor:",omitzero"`
	Commit bool         `cbor:",omitempty"`
}

// A waiting is the part of serving a request that takes time.
type waiting func(context.Context) (answer, error)

// serve does at once what must happen in order. If it returns a waiting, that gives the
// answer. from is nil for this process's own requests.
func (s *System) serve(q *request, from *link) (a answer, rest waiting, err error) {
	switch q.Kind {
	case pingRequest:
	case claimRequest:
		err = s.yieldName(q.Name, q.ID)
	case findRequest:
		return s.serveFind(q.Name)
	case stopRequest, waitRequest:
		rest, err = s.serveStop(q)
	case spawnRequest, adoptRequest:
		rest, err = s.serveSpawn(q, from)
	case placedRequest:
		s.servePlaced(q.ID)
	case dissolveRequest:
		rest = s.serveDissolve(q.ID)
	case turnRequest, passRequest, renewRequest, decideRequest:
		return s.serveTurns(q, from)
	case rosterRequest:
		err = from.takeRoster(q.Roster)
	default:
		err = errs.Invalid("requests of kind %d are unknown", q.Kind)
	}
	return a, rest, err
}

func (s *System) serveStop(q *request) (waiting, error) {
	s.mu.Lock()
	a, err := s.cellOf(q.ID)
	s.mu.Unlock()
	if err != nil {
		return nil, err
	}
	if q.Kind == stopRequest {
		a.stop(errStopCalled)
	}
	return func(ctx context.Context) (answer, error) {
		cause, err := a.awaitStop(ctx)
		return answer{}, cmp.Or(err, cause)
	}, nil
}

// ask sends q to a process, which may be this one. follows is as in an address.
func (s *System) ask(ctx context.Context, p *peers.Process, follows bool, q request) *Future[answer] {
	s.mu.Lock()
	l, err := s.reach(p, follows)
	s.mu.Unlock()
	switch {
	case err != nil:
		return failedFuture[answer](err)
	case l != nil:
		return l.ask(ctx, q)
	}
	a, rest, err := s.serve(&q, nil)
	return s.answerSelf(ctx, a, rest, err)
}

func (s *System) answerSelf(ctx context.Context, a answer, rest waiting, err error) *Future[answer] {
	f := &Future[answer]{call: call{ctx: ctx, to: &address{system: s}}}
	f.context.call = &f.call
	end := func(a answer, err error) {
		f.reply = a
		f.finish(err)
	}
	if rest == nil {
		end(a, err)
	} else if !s.workers.spawn(func() { end(rest(f.serving())) }) {
		f.end(errClosed)
	}
	return f
}

// askOthers sends q to every other process that is not known to be lost.
func (s *System) askOthers(ctx context.Context, q request) (asked []*Future[answer]) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if n := s.network; n != nil {
		for p := range n.others {
			asked = append(asked, n.linkTo(p).ask(ctx, q))
		}
	}
	return asked
}

// awaitAll returns the first error, and abandons the rest then.
func awaitAll(ctx context.Context, asked []*Future[answer]) error {
	return awaitEach(ctx, asked, func(error) bool { return true })
}

// awaitReachable is awaitAll where a process that is lost need not answer.
func awaitReachable(ctx context.Context, asked []*Future[answer]) error {
	return awaitEach(ctx, asked, func(err error) bool { return !calleeLost(ctx, err) })
}

func awaitEach(ctx context.Context, asked []*Future[answer], counts func(error) bool) (first error) {
	for _, f := range asked {
		if first != nil {
			f.abandon(context.Canceled)
		} else if err := f.wait(ctx); err != nil && counts(err) {
			first = err
		}
	}
	return first
}
