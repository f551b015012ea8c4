package collectives

import (
	"cmp"
	"context"
	"runtime"

	"github.com/troupe-engine/troupe/internal/rounds/groups"
	"github.com/troupe-engine/troupe/internal/rounds/round"
)

// series is the groups.Series: the rounds of a stream that spans processes.
type series struct {
	*seriesScopes
	group  *Group
	place  groups.Place
	inWork bool
}

// seriesScopes are the machine's handles, which only the group's actor reads.
type seriesScopes struct {
	whole  any
	across []any // empty if every process has one rank, for then whole serves
}

func (e engineGroup) NewSeries(ctx context.Context) groups.Series {
	g := e.group
	place := g.network.Place()
	s := &series{&seriesScopes{whole: g.network.NewScope()}, g, place, ctx != nil && groups.InWork(ctx, g.network)}
	if place.Size > place.Processes {
		s.across = make([]any, place.Fewest)
		for i := range s.across {
			g.network.NewAcross(i, &s.across[i])
		}
	}
	// Other processes remember a scope until this one has left it.
	runtime.AddCleanup(s, func(scopes *seriesScopes) {
		g.ref.Send(&leaveSeriesMessage{scopes: scopes, place: place})
	}, s.seriesScopes)
	return s
}

func (s *seriesScopes) leave(m round.Machine, place groups.Place) {
	for i := range place.Local {
		m.Leave(s.whole, place.First+i, nil)
	}
	for _, scope := range s.across {
		m.Leave(scope, place.Process, nil)
	}
}

func (s *series) Place() groups.Place { return s.place }

func (s *series) Round(key string, first, count int) groups.Scope {
	return &keyedRound{series: s, scope: &s.whole, key: key, size: s.place.Size, first: first, turns: make([]turn, count)}
}

func (s *series) Across(key string, i int) groups.Scope {
	if s.across == nil {
		return s.Round(key, s.place.First, 1)
	}
	return &keyedRound{series: s, scope: &s.across[i], key: key, size: s.place.Processes, first: s.place.Process, turns: make([]turn, 1)}
}

// A keyedRound sees to it that each of its ranks takes exactly one turn.
type keyedRound struct {
	series      *series
	scope       *any
	key         string
	size, first int

	// The actor's alone.
	turns   []turn
	aborted error
	explain func(error) // gets the error of the first call that Abort withdrew
}

type turn struct {
	taken bool
	open  *call
}

func (r *keyedRound) Start(rank int, req groups.Request, done func(groups.Result, error)) {
	g := r.series.group
	c := g.replicaCall(rank, r.size, req)
	c.Key, c.InWork, c.retained, c.done = r.key, r.series.inWork, true, done
	g.ref.Send(&startKeyedMessage{c, r})
}

func (r *keyedRound) Poll(ctx context.Context, bytes int, ready func() bool) {
	r.series.group.network.Poll(ctx, bytes, ready)
}

// start runs on the actor, as does abort.
func (r *keyedRound) start(a *groupActor, c *call) {
	t, done := &r.turns[c.Rank-r.first], c.done
	if t.taken {
		done(groups.Result{}, r.aborted)
		return
	}
	c.Scope, t.taken, t.open = *r.scope, true, c
	c.done = func(result groups.Result, err error) {
		t.open = nil
		if explain := r.explain; explain != nil {
			r.explain = nil
			explain(cmp.Or(err, r.aborted))
		}
		done(result, err)
	}
	a.arrive(c)
}

func (r *keyedRound) Abort(_ int, cause error, done func(error)) {
	r.series.group.ref.Send(&abortKeyedMessage{abort{cause, done}, r})
}

func (r *keyedRound) abort(a *groupActor, cause error, done func(error)) {
	if r.aborted != nil {
		done(cause)
		return
	}
	r.aborted = cause
	for i := range r.turns {
		if t := &r.turns[i]; !t.taken {
			t.taken = true
			c := a.group.newCall(nil)
			c.Kind, c.Scope, c.Rank, c.Key, c.Withdrawn = round.Skip, *r.scope, r.first+i, r.key, cause
			c.done, c.retained = func(groups.Result, error) {}, true
			a.arrive(c)
		}
	}
	pending := done
	for i := range r.turns {
		if c := r.turns[i].open; c != nil {
			if pending != nil {
				r.explain, pending = pending, nil
			}
			a.machine.Cancel(&c.Call, cause)
		}
	}
	if pending != nil {
		pending(cause)
	}
}
