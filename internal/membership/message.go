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
	ID         ID
	Rank, Size int // as its launcher gave them
	Local      int
	MinSize    int
	Addr       string
	Plaintext  bool
	Limit      time.Duration // the heartbeat limit
}

func (p Process) String() string { return fmt.Sprintf("rank %d at %q", p.Rank, p.Addr) }

// A View is one generation of a job. Nobody changes it.
type View struct {
	Job        ID
	Generation int // from 1
	Places     []Place
}

// A Place is one process in a View.
type Place struct {
	ID           ID
	Addr         string
	First, Local int // its ranks
	Was          int // its First in the generation before, or -1
}

func (p Place) String() string {
	if p.Local == 1 {
		return fmt.Sprintf("rank %d at %q", p.First, p.Addr)
	}
	return fmt.Sprintf("the process of ranks %d to %d at %q", p.First, p.First+p.Local-1, p.Addr)
}

// A Request goes to the keeper. Its kind says which fields count.
type Request struct {
	Kind       RequestKind
	Process    Process       `json:",omitzero"`
	At         time.Duration `json:",omitzero"`
	Generation int           `json:",omitzero"`
	Peer       int           `json:",omitzero"` // an index into the View
	Subject    ID            `json:",omitzero"`
	Token      uint64        `json:",omitzero"`
	Leaving    bool          `json:",omitzero"`
	Farewell   []byte        `json:",omitzero"`
	Ballot     Ballot        `json:",omitzero"`
	Commit     bool          `json:",omitzero"`
	Why        string        `json:",omitzero"`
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
	Kind     NoticeKind
	To       ID            `json:"-"`
	At       time.Duration `json:",omitzero"`
	View     *View         `json:",omitzero"`
	Peer     int           `json:",omitzero"`
	Count    int           `json:",omitzero"`
	Token    uint64        `json:",omitzero"`
	Farewell []byte        `json:",omitzero"`
	Ballot   Ballot        `json:",omitzero"`
	Commit   bool          `json:",omitzero"`
	Ledger   *Ledger       `json:",omitzero"`
	Why      string        `json:",omitzero"`
	Fault    Fault         `json:",omitzero"`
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
	Status    NoticeKind = "status"    // you wait for Why
	Refused   NoticeKind = "refused"   // you cannot join: Fault
	Expelled  NoticeKind = "expelled"  // you are out of the job: Why
	Closed    NoticeKind = "closed"    // the keeper has left, and hands over its Ledger
)

// Final reports whether n is the last notice that its member gets.
func (n Notice) Final() bool { return n.Kind == Refused || n.Kind == Expelled || n.Kind == Closed }

// A Fault is an error whose kind and text survive encoding.
type Fault struct{ Err error }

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
