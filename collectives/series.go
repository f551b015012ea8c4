package collectives

import (
	"runtime"

	"github.com/troupe-engine/troupe/internal/rounds/groups"
	"github.com/troupe-engine/troupe/internal/rounds/round"
)

// series is the groups.Series.
type series struct {
	*seriesScopes
	group *Group
	place groups.Place
}

// seriesScopes are the machine's handles, which only the group's actor reads.
type seriesScopes struct {
	whole  any
	across []any // empty if every process has one rank, for then whole serves
}

func (e engineGroup) NewSeries() groups.Series {
	g := e.group
	place := g.network.Place()
	s := &series{&seriesScopes{whole: g.network.NewScope()}, g, place}
	if place.Size > place.Processes {
		s.across = make([]any, place.Fewest)
		for i := range s.across {
			g.network.NewAcross(i, &s.across[i])
		}
	}
	// Other processes remember a scope until this one has left it.
	runtime.AddCleanup(s, func(scopes *seriesScopes) {
		g.tell(func(m round.Machine) {
			for i := range place.Local {
				m.Leave(scopes.whole, place.First+i, nil)
			}
			for _, scope := range scopes.across {
				m.Leave(scope, place.Process, nil)
			}
		})
	}, s.seriesScopes)
	return s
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
	g, t := r.series.group, &r.turns[rank-r.first]
	c := g.replicaCall(rank, r.size, req)
	c.Key, c.retained, c.done = r.key, true, done
	g.ref.Send(&command{failed: c.Fail, run: func(a *groupActor) {
		if t.taken {
			done(groups.Result{}, r.aborted)
			return
		}
		c.Scope, t.taken, t.open = *r.scope, true, c
		c.done = func(result groups.Result, err error) {
			t.open = nil
			if explain := r.explain; explain != nil {
				r.explain = nil
				explain(orElse(err, r.aborted))
			}
			done(result, err)
		}
		a.arrive(c)
	}})
}

func orElse(err, fallback error) error {
	if err == nil {
		return fallback
	}
	return err
}

func (r *keyedRound) Abort(_ int, cause error, done func(error)) {
	g := r.series.group
	g.ref.Send(&command{failed: func(error) { done(cause) }, run: func(a *groupActor) {
		if r.aborted != nil {
			done(cause)
			return
		}
		r.aborted = cause
		for i := range r.turns {
			if t := &r.turns[i]; !t.taken {
				t.taken = true
				c := g.newCall(nil)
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
	}})
}
