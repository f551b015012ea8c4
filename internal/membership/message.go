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
}

// String names the process in errors, by its configured rank.
func (p Process) String() string { return fmt.Sprintf("rank %d at %q", p.Rank, p.Addr) }

// A View is one generation of a job. Nobody changes it.
type View struct {
	Job        ID      // lasts through the generations
	Generation int     // from 1
	Places     []Place // in the order of their ranks
}

// A Place is one process in a View.
type Place struct {
	ID           ID     // as in its Process
	Addr         string // as in its Process
	Host         uint64 `json:",omitzero"` // likewise
	First, Local int    // its ranks
	Was          int    // its First in the generation before, or -1
}

// String names the process in errors, by its ranks in this generation.
func (p Place) String() string {
	if p.Local == 1 {
		return fmt.Sprintf("rank %d at %q", p.First, p.Addr)
	}
	return fmt.Sprintf("the process of ranks %d to %d at %q", p.First, p.First+p.Local-1, p.Addr)
}

// A Request goes to the keeper. Its kind says which fields count.
type Request struct {
	Kind       RequestKind   // what is asked
	Process    Process       `json:",omitzero"` // the one that wants to join
	At         time.Duration `json:",omitzero"` // the sender's clock
	Generation int           `json:",omitzero"` // the one that the request is about
	Peer       int           `json:",omitzero"` // an index into the View
	Subject    ID            `json:",omitzero"` // the process that was observed
	Token      uint64        `json:",omitzero"` // of the Challenge that is answered
	Leaving    bool          `json:",omitzero"` // the sender is leaving its generation
	Farewell   []byte        `json:",omitzero"` // its rounds' last messages, for the others
	Ballot     Ballot        `json:",omitzero"` // the round that wants a verdict
	Commit     bool          `json:",omitzero"` // the verdict proposed
	Why        string        `json:",omitzero"` // a reason, for errors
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
	Goodbye RequestKind = "goodbye" // I leave for good, with Generation's Farewell, or because of Why
	Decide  RequestKind = "decide"  // write Commit for Ballot, unless it has a verdict
	Inquire RequestKind = "inquire" // what am I waiting for?
)

// What the keeper's surroundings observe.
const (
	Unreachable RequestKind = "unreachable" // in place of Process's Hello: its address does not lead to it
	Broken      RequestKind = "broken"      // Subject is out of reach, but its lease may still run
	Gone        RequestKind = "gone"        // Subject has stopped, or its lease has run out
)

// A Notice goes to a member. Its kind says which fields count.
type Notice struct {
	Kind     NoticeKind    // what is told
	To       ID            `json:"-"`         // the member that gets it
	At       time.Duration `json:",omitzero"` // as in the Beat
	View     *View         `json:",omitzero"` // the new generation
	Peer     int           `json:",omitzero"` // an index into the View
	Count    int           `json:",omitzero"` // of newcomers
	Token    uint64        `json:",omitzero"` // to send back with Here
	Farewell []byte        `json:",omitzero"` // as in the Request
	Ballot   Ballot        `json:",omitzero"` // the round that has a verdict
	Commit   bool          `json:",omitzero"` // its verdict
	Ledger   *Ledger       `json:",omitzero"` // the verdicts so far
	Why      string        `json:",omitzero"` // a reason, for errors
	Fault    Fault         `json:",omitzero"` // why a request failed
}

// NoticeKind says what a Notice tells.
type NoticeKind string

// What a member is told.
const (
	Renewed   NoticeKind = "renewed"   // your Beat of At was heard
	Begun     NoticeKind = "begun"     // View is the new generation
	Lost      NoticeKind = "lost"      // Peer, who may be you, is out of this generation: Why
	Left      NoticeKind = "left"      // Peer left this generation with Farewell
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
