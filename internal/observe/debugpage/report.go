package debugpage

import (
	"slices"
	"time"

	"github.com/troupe-engine/troupe/internal/observe"
	"github.com/troupe-engine/troupe/internal/observe/snapshot"
)

// maxRounds is how many open rounds a report lists.
const maxRounds = 1000

// A report is the JSON, and what the page is made from.
type report struct {
	Time               time.Time       `json:"time"`
	Devices            []device        `json:"devices"`
	Streams            int             `json:"busy_streams"`
	WaitingOps         int             `json:"waiting_ops"`
	Rounds             []openRound     `json:"open_rounds"`
	UnlistedRounds     int             `json:"unlisted_rounds"`
	UnresponsiveGroups int             `json:"unresponsive_groups"`
	Nodes              []snapshot.Node `json:"nodes"`
	Actors             snapshot.Actors `json:"actors"`
	Links              []link          `json:"links"`
	Recorded           int             `json:"recorder_size"`
	Problems           []entry         `json:"problems"`
	Recent             []entry         `json:"recent"`
}

type device struct {
	Name     string   `json:"name"`
	Replicas []string `json:"replicas,omitempty"`
	Busy     bool     `json:"busy"`
	Queued   int      `json:"queued"`
	Started  int      `json:"started_ops"`
}

type link struct {
	Ranks     []int  `json:"ranks"`
	GroupSize int    `json:"group_size"`
	Transport string `json:"transport"`
	Fallback  string `json:"fallback,omitempty"`
}

type openRound struct {
	Collective     string   `json:"collective"`
	Key            string   `json:"key,omitempty"`
	Scope          string   `json:"scope,omitempty"`
	GroupSize      int      `json:"group_size"`
	Device         string   `json:"device,omitempty"`
	Come           []int    `json:"arrived_ranks"`
	Missing        []int    `json:"missing_ranks"`
	MissingDevices []string `json:"missing_devices,omitempty"`
	Activity       string   `json:"activity,omitempty"`
}

type entry struct {
	End          time.Time     `json:"end"`
	Took         time.Duration `json:"duration_ns"`
	Op           string        `json:"op,omitempty"`
	Device       string        `json:"device,omitempty"`
	Collective   string        `json:"collective,omitempty"`
	Method       string        `json:"method,omitempty"`
	Actor        string        `json:"actor,omitempty"`
	Key          string        `json:"key,omitempty"`
	Rank         *int          `json:"rank,omitempty"`
	Last         *int          `json:"last_rank,omitempty"`
	Missing      []int         `json:"missing_ranks,omitempty"`
	MissingCount int           `json:"missing_count,omitempty"`
	Bytes        int           `json:"bytes"`
	Kind         string        `json:"error_type,omitempty"`
	Error        string        `json:"error,omitempty"`
}

func newReport(s snapshot.Engine, record observe.Record) *report {
	r := &report{
		Time: time.Now(), Streams: len(s.Streams), Devices: []device{}, Rounds: []openRound{}, Links: []link{},
		Nodes:    append([]snapshot.Node{}, s.Nodes...),
		Recorded: record.Limit, Actors: s.Actors, Problems: entries(record.Problems), Recent: entries(record.Recent),
	}
	started := map[string]int{}
	for _, stream := range s.Streams {
		r.WaitingOps += stream.Waiting
		for name, n := range stream.Started {
			started[name] += n
		}
	}
	for _, d := range s.Devices {
		r.Devices = append(r.Devices, device{d.Name, d.Replicas, d.Busy, d.Queued, started[d.FullName]})
	}
	for _, g := range s.Groups {
		r.addRounds(g)
		r.addLinks(g)
	}
	return r
}

func (r *report) addRounds(g snapshot.Group) {
	if g.Unresponsive {
		r.UnresponsiveGroups++
	}
	listed := min(len(g.Rounds), maxRounds-len(r.Rounds))
	r.UnlistedRounds += len(g.Rounds) - listed
	for _, round := range g.Rounds[:listed] {
		open := openRound{
			Collective: round.Collective, Key: round.Key, Scope: round.Scope, GroupSize: g.Size, Device: g.Device,
			Come: ascending(round.Come), Missing: ascending(round.Missing), Activity: round.Activity,
		}
		if len(g.Replicas) == g.Size { // or else the round is among only some of them
			for _, rank := range open.Missing {
				open.MissingDevices = append(open.MissingDevices, g.Replicas[rank])
			}
		}
		r.Rounds = append(r.Rounds, open)
	}
}

func (r *report) addLinks(g snapshot.Group) {
	for _, l := range g.Links {
		ranks := make([]int, l.Local)
		for i := range ranks {
			ranks[i] = l.First + i
		}
		r.Links = append(r.Links, link{ranks, g.Size, l.Transport, l.Fallback})
	}
}

// ascending never returns nil, which JSON would show as null.
func ascending(ranks []int) []int {
	ranks = append([]int{}, ranks...)
	slices.Sort(ranks)
	return ranks
}

func entries(recorded []observe.Entry) []entry {
	list := make([]entry, len(recorded))
	for i := range recorded {
		from, to := &recorded[i], &list[i]
		*to = entry{
			End: from.End, Took: from.Took, Device: from.Device, Key: from.Key, Bytes: from.Bytes,
			Missing: from.Missing, MissingCount: from.MissingCount, Kind: from.Kind, Error: from.Error,
		}
		if from.Actor != "" {
			to.Method, to.Actor = from.Name, from.Actor
			continue
		}
		if !from.Round {
			to.Op = from.Name
			continue
		}
		if to.Collective, to.Rank = from.Name, &from.Rank; from.Last >= 0 {
			to.Last = &from.Last
		}
	}
	return list
}
