package sim

import (
	"errors"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/troupe-engine/troupe/internal/rounds/round"
	"github.com/troupe-engine/troupe/stress/internal/model"
	"github.com/troupe-engine/troupe/stress/internal/trial"
)

// messagesPerShard is the most that a request may cost: an open, an offer, a wait, a
// verdict and two leaves.
const messagesPerShard = 6

var errAnswered = errors.New("the request has had its answer")

// A condition is how a shard treats every request.
type condition uint8

const (
	healthy condition = iota
	stuck             // it accepts, and does no more
	absent            // it accepts only at the end
	deaf              // likewise, and at times its process does not read
)

// A service is a front that sends requests, one after another, and the shards that get them.
type service struct {
	front      int
	conditions []condition
	requests   []*step // each a gather among its members
	seats      int     // of shards, in all requests
}

func simulateRequests(t *trial.Trial) {
	s := newSim(t)
	s.limits.Scopes, s.limits.Abandoned, s.patient = 1, t.Between(2, 5), true
	v := drawService(s)
	s.newScript = func(size int) *script { return &script{service: v} }
	s.unread = func(rank int) bool { return v.conditions[rank] == deaf && s.OneIn(2) }
	if t.OneIn(4) {
		s.foundTable()
	} else {
		s.drawHosts()
		s.found(s.drawLayout())
	}
	s.whenDone = func(*node) {}
	s.run()

	messages, size := 0, len(v.conditions)
	for _, n := range s.generations[0].nodes {
		messages += n.messages
	}
	if limit := messagesPerShard*v.seats + size; messages > limit { // the front tells all of its end
		s.Failf("%d requests to %d shards in all took %d messages, and the limit is %d", len(v.requests), v.seats, messages, limit)
	}
}

func drawService(s *sim) *service {
	v := &service{front: s.IntN(s.Replicas), conditions: make([]condition, s.Replicas)}
	for rank := range v.conditions {
		if rank != v.front && s.OneIn(2) {
			v.conditions[rank] = trial.Pick(s.Dice, stuck, absent, deaf)
			s.Injected(1)
		}
	}
	for range s.Between(1, 30) {
		st := &step{kind: round.Gather, members: model.UpTo(s.Replicas), culprit: -1, cutoff: trial.Pick(s.Dice, 0, 5*time.Millisecond, 80*time.Millisecond)}
		root := v.front
		if s.OneIn(2) {
			st.members, root = drawAmong(s.Dice, s.Replicas, v.front)
		}
		st.round = model.Draw(s.Dice, round.Gather, len(st.members), s.IntN(20))
		st.round.Root, st.quorum = root, len(v.healthyIn(st))
		v.requests, v.seats = append(v.requests, st), v.seats+len(st.members)-1
	}
	return v
}

func (v *service) healthyIn(st *step) (places []int) {
	for place, rank := range st.members {
		if v.conditions[rank] == healthy {
			places = append(places, place)
		}
	}
	return places
}

func (n *node) Backlog(rank int) int {
	if n.unread != nil && n.unread(rank) {
		return math.MaxInt
	}
	return 0
}

func (v *service) play(r *rank, at *seat) {
	if at.id == v.front {
		v.send(r, at)
	} else {
		v.serve(r, at)
	}
}

func (v *service) send(r *rank, at *seat) {
	n := r.node
	for i, st := range v.requests {
		opened := r.newCall(&step{kind: round.Open, among: st.members, culprit: -1}, at)
		if opened.Payload = []byte(strconv.Itoa(i)); r.make(opened).err != nil {
			n.Failf("request %d was refused: %v", i, opened.err)
			return
		}
		inside := &seat{scope: opened.NewScope, id: opened.NewRank}
		if c := r.make(r.newCall(st, inside)); c.err != nil || !slices.Equal(c.Contributors, v.healthyIn(st)) {
			n.Failf("request %d, to ranks %v, had the contributors %v and the error %v", i, st.members, c.Contributors, c.err)
		}
		r.leave(inside, trial.Pick(n.Dice, nil, errAnswered))
		if kept, limit := n.machine.Snapshot().Scopes, (n.Local-1+len(v.conditions))*(n.limits.Abandoned+2); kept > limit {
			n.Failf("the front's process keeps %d scopes, and the limit is %d", kept, limit)
		}
	}
	r.leave(at, nil)
}

func (v *service) serve(r *rank, at *seat) {
	n, condition := r.node, v.conditions[at.id]
	if condition == absent || condition == deaf {
		r.sleep(horizon / 2)
	}
	var kept []*call
	for {
		c := r.newCall(&step{kind: round.Accept, culprit: -1}, at)
		if c.From = v.front; r.make(c).err != nil {
			break
		}
		i, _ := strconv.Atoi(string(c.Payload))
		st, inside := v.requests[i], &seat{scope: c.NewScope, id: c.NewRank, entry: c}
		if c.NewRank != slices.Index(st.members, at.id) || c.Opener != st.round.Root {
			n.Failf("rank %d is rank %d of request %d, to ranks %v, whose opener is %d", at.id, c.NewRank, i, st.members, c.Opener)
			return
		}
		if condition != healthy {
			kept = append(kept, c)
			continue
		}
		if err := r.make(r.newCall(st, inside)).err; err != nil {
			n.Failf("rank %d failed in request %d: %v", at.id, i, err)
		}
		r.leave(inside, nil)
	}
	live := 0
	for _, c := range kept {
		if c.cancelled == nil {
			live++
		}
		r.leave(&seat{scope: c.NewScope, id: c.NewRank}, nil)
	}
	if live > n.limits.Abandoned {
		n.Failf("rank %d was still in %d scopes, and the limit is %d", at.id, live, n.limits.Abandoned)
	}
}
