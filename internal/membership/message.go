package membership

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/troupe-engine/troupe/internal/errs"
)

// Limits of one job.
const (
	MaxProcesses = 4096
	MaxRanks     = 1 << 16
)

// An ID is random, and belongs to one life of one process.
type ID uint64

// A Process is what a process says of itself when it joins.
type Process struct {
	ID         ID            // that of its listener
	Rank, Size int           // as its launcher gave them
	Local      int           // how many ranks it holds
	MinSize    int           // the fewest processes that it regroups with
	Addr       string        // where its peers reach it
	Plaintext  bool          // its rounds are not encrypted
	Limit      time.Duration // the heartbeat limit
	Host       uint64        `json:",omitzero"` // the same in processes that can share memory, or 0
	Rolling    bool          `json:",omitzero"` // its job's generations overlap
}

// String names the process in errors, in the same way in every generation.
func (p Process) String() string { return fmt.Sprintf("process %d at %q", p.Rank, p.Addr) }

// Hex returns the id as users see it.
func (id ID) Hex() string { return fmt.Sprintf("%016x", uint64(id)) }

// A View is one generation of a job. Nobody changes it.
type View struct {
	Job        ID      // lasts through the generations
	Generation int     // from 1
	Places     []Place // in the order of their ranks
}

// A Place is one process in a View.
type Place struct {
	ID           ID     // as in its Process
	Rank, Size   int    // likewise
	Addr         string // likewise
	Host         uint64 `json:",omitzero"` // likewise
	First, Local int    // its ranks
	Was          int    // its First in the generation before, or -1
}

// String is that of its Process.
func (p Place) String() string { return Process{Rank: p.Rank, Addr: p.Addr}.String() }

// A Request goes to the keeper. Its kind says which fields count.
type Request struct {
	Kind       RequestKind    // what is asked
	Process    Process        `json:",omitzero"` // the one that wants to join
	At         time.Duration  `json:",omitzero"` // the sender's clock
	Generation int            `json:",omitzero"` // the one that the request is about
	Peer       int            `json:",omitzero"` // an index into the View
	Subject    ID             `json:",omitzero"` // the process that was observed
	Token      uint64         `json:",omitzero"` // of the Challenge that is answered
	Leaving    bool           `json:",omitzero"` // the sender is leaving its generation
	Farewell   []byte         `json:",omitzero"` // its rounds' last messages, for the others
	Farewells  map[int][]byte `json:",omitzero"` // the same for each open generation
	Unanswered bool           `json:",omitzero"` // the sender ran, and its lease lapsed for want of an answer
	Blameless  bool           `json:",omitzero"` // Why is the keeper's own fault
	Ballot     Ballot         `json:",omitzero"` // the round that wants a verdict
	Commit     bool           `json:",omitzero"` // the verdict proposed
	Why        string         `json:",omitzero"` // a reason, for errors
}

// RequestKind says what a Request asks.
type RequestKind string

// What a member asks.
const (
	Hello   RequestKind = "hello"   // Process wants to join
	Beat    RequestKind = "beat"    // renew my lease; At is my own clock
	Suspect RequestKind = "suspect" // my connection to Peer in Generation broke: Why
	Here    RequestKind = "here"    // answers the Challenge with Token; Leaving if I am leaving my generation
	Ready   RequestKind = "ready"   // I have left Generation with Farewell, and want the next
	Goodbye RequestKind = "goodbye" // I leave for good, in Generation and with Farewells, or because of Why
	Decide  RequestKind = "decide"  // write Commit for Ballot, unless it has a verdict
	Inquire RequestKind = "inquire" // what am I waiting for?
	Release RequestKind = "release" // I hold Generation no more
	Holds   RequestKind = "holds"   // I am a process that holds generations
	Start   RequestKind = "start"   // start my rolling job with MinSize, if it has not started
	Drain   RequestKind = "drain"   // leave me out of the generations to come
)

// What the keeper's surroundings observe.
const (
	Unreachable RequestKind = "unreachable" // in place of Process's Hello: its address does not lead to it
	Broken      RequestKind = "broken"      // Subject is out of reach, but its lease may still run
	Gone        RequestKind = "gone"        // Subject has stopped, or its lease has run out
)

// A Notice goes to a member. Its kind says which fields count.
type Notice struct {
	Kind       NoticeKind    // what is told
	To         ID            `json:"-"`         // the member that gets it
	At         time.Duration `json:",omitzero"` // as in the Beat
	View       *View         `json:",omitzero"` // the new generation
	Generation int           `json:",omitzero"` // the one that the notice is about
	Place      *Place        `json:",omitzero"` // the process that it is about
	Blameless  bool          `json:",omitzero"` // as in the Request
	Peer       int           `json:",omitzero"` // an index into the View
	Count      int           `json:",omitzero"` // of newcomers
	Token      uint64        `json:",omitzero"` // to send back with Here
	Farewell   []byte        `json:",omitzero"` // as in the Request
	Ballot     Ballot        `json:",omitzero"` // the round that has a verdict
	Commit     bool          `json:",omitzero"` // its verdict
	Ledger     *Ledger       `json:",omitzero"` // the verdicts so far
	Why        string        `json:",omitzero"` // a reason, for errors
	Fault      Fault         `json:",omitzero"` // why a request failed
}

// NoticeKind says what a Notice tells.
type NoticeKind string

// What a member is told.
const (
	Renewed   NoticeKind = "renewed"   // your Beat of At was heard
	Begun     NoticeKind = "begun"     // View is the new generation
	Lost      NoticeKind = "lost"      // Peer, who may be you, is out of Generation: Why
	Left      NoticeKind = "left"      // Peer left Generation with Farewell
	Departed  NoticeKind = "departed"  // Place is lost because of Why, or else leaves the job
	Retired   NoticeKind = "retired"   // nobody holds Generation any more
	Drained   NoticeKind = "drained"   // you are in no open generation
	Rejected  NoticeKind = "rejected"  // another process was refused: Fault
	Challenge NoticeKind = "challenge" // answer with Token if you live
	Newcomers NoticeKind = "newcomers" // Count processes wait for the next generation
	Verdict   NoticeKind = "verdict"   // Ballot has Commit, unless there is a Fault
	Status    NoticeKind = "status"    // you wait for Why, which is Count newcomers unless that is 0
	Refused   NoticeKind = "refused"   // you cannot join: Fault
	Expelled  NoticeKind = "expelled"  // you are out of the job: Why
	Closed    NoticeKind = "closed"    // the keeper has left, and hands over its Ledger
)

// Final reports whether n is the last notice that its member gets.
func (n Notice) Final() bool { return n.Kind == Refused || n.Kind == Expelled || n.Kind == Closed }

// A Fault is an error whose kind and text survive encoding.
type Fault struct {
	Err error // nil if nothing failed
}

// MarshalJSON implements json.Marshaler.
func (f Fault) MarshalJSON() ([]byte, error) { return json.Marshal(errs.Encode(f.Err)) }

// UnmarshalJSON implements json.Unmarshaler.
func (f *Fault) UnmarshalJSON(data []byte) error {
	var encoded []byte
	if err := json.Unmarshal(data, &encoded); err != nil {
		return err
	}
	f.Err = errs.Decode(encoded)
	return nil
}
