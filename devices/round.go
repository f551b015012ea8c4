package devices

import (
	"fmt"
	"sync"

	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/rounds/groups"
	"github.com/troupe-engine/troupe/internal/wiring/seal"
)

// startGroups starts a group for each size of team. Teams of one size share it,
// since every round has a scope of its own.
func (d *device) startGroups() error {
	d.groups = map[int]groups.Group{}
	levels := []*teamLayout{&d.whole}
	for i := range d.levels {
		levels = append(levels, &d.levels[i])
	}
	for i, level := range levels {
		if d.remotes > 0 && i > 0 && d.depth <= 1 {
			level.remote = d.whole.remote
		} else if d.remotes > 0 {
			if err := d.formRemoteTeams(level); err != nil {
				return err
			}
		}
		for t, team := range level.teams {
			if level.remote != nil && level.remote[t] != nil {
				continue
			}
			config := d.set.rounds
			if config.Size = len(team); config.Size == 1 || d.groups[config.Size] != nil {
				continue
			}
			config.Device, config.Replicas = string(d.short), d.replicaNames()
			_, g, err := collectives.Internal(seal.Key{}).NewGroup(config)
			if err != nil {
				return err
			}
			d.groups[config.Size] = g
		}
	}
	return nil
}

// nameRounds makes the scopes in which only this job's replicas can meet.
func (j *job) nameRounds() {
	j.rounds = make([]groups.Scope, len(j.teams.teams))
	if j.remote != nil {
		j.remote.key = j.device.set.newRoundKey()
	}
	for i, team := range j.teams.teams {
		if j.remote != nil && j.teams.remote[i] != nil {
			j.rounds[i] = j.teams.remote[i].Round(j.remote.key)
		} else if len(team) > 1 {
			j.rounds[i] = j.device.groups[len(team)].NewScope()
		}
	}
}

// joinRound brings a replica's input to its round, and leaves the actor free.
func (m *opMessage) joinRound(d *device) error {
	j := m.job
	input, err := d.copyOut(&j.scope, m.input(0))
	if err != nil {
		return err
	}
	if now, err := m.infer(d, 1, func(int) value { return input }); !now {
		return err
	}
	request, assemble, err := d.runner.Round()
	if d.runner.End(); err != nil {
		return err
	}
	request.Shape += j.traits.Layout
	_, request.HasDeadline = j.stream.Deadline()

	at := j.teams.places[m.replica]
	j.rounds[at.team].Start(j.global.first+at.rank, request, func(result groups.Result, err error) {
		end := roundEnd{m, assemble, result}
		switch {
		case err != nil:
			j.fail(j.explainRound(at.team, err))
		case d.isCPU() && result.Parts == nil:
			end.handle() // the output is ready, so nothing is left for the device to do
		default:
			d.actor.Send(end)
		}
	})
	return nil
}

func (m roundEnd) handle() {
	if !m.job.live() {
		return
	}
	t, err := m.assemble(m.result)
	if err == nil {
		err = m.give(m.device.copyIn(&m.job.scope, t))
	}
	if err != nil {
		m.blame(err)
	}
}

// abortRounds releases the replicas that wait in j's rounds. done gets the
// error of a round that some replica had not come to, or nil.
func (j *job) abortRounds(cause error, done func(error)) {
	if j.run != nil {
		j.run.abortRounds(cause, done)
		return
	}
	var state struct {
		sync.Mutex
		aborting int
		first    error
	}
	leave := func(team int, err error) {
		state.Lock()
		if state.first == nil && len(missingFrom(err)) > 0 {
			state.first = j.explainRound(team, err)
		}
		state.aborting--
		last := state.aborting == 0
		state.Unlock()
		if last {
			done(state.first)
		}
	}
	state.aborting = len(j.rounds) + 1
	for team, scope := range j.rounds {
		if scope == nil {
			leave(team, nil)
		} else {
			// Wrapped, the cause cannot pass for the error of this round.
			scope.Abort(-1, fmt.Errorf("%w", cause), func(err error) { leave(team, err) })
		}
	}
	leave(0, nil)
}

// missingFrom does not unwrap err, whose cause may be another group's error.
func missingFrom(err error) []int {
	if failed, ok := err.(*collectives.RoundError); ok {
		return failed.Missing
	}
	return nil
}

// explainRound adds the devices to an error that speaks of ranks.
func (j *job) explainRound(team int, err error) error {
	if j.global.size > 0 {
		return j.explain(err)
	}
	var late []int
	for _, rank := range missingFrom(err) {
		late = append(late, j.teams.teams[team][rank])
	}
	if len(late) > 0 {
		err = fmt.Errorf("%w; still waiting for %s", err, j.device.list(late))
	}
	return j.explain(err)
}
