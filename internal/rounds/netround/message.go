package netround

import (
	"time"

	"github.com/troupe-engine/troupe/internal/rounds/round"
)

// A Message goes from one rank to another. Its kind says which fields count.
type Message struct {
	kind     messageKind
	From, To int // ranks in the whole group, as in every field that does not say otherwise
	scope    scopeID
	epoch    uint64 // the sender's count of resyncs

	series seriesKey // as the sender has it
	number int64     // counted from where the sender last reported its count
	step   int
	last   int // in a step: who the sender thinks came last, in the scope
	desc   round.Desc
	summary

	rank  int // in the scope, except in a lostMessage
	ranks []int
	cause error
	flag  bool

	counts   []count
	parent   scopeID
	deadline time.Time

	encodedCause []byte
	canWait      bool // is not sent
	receiver     *Machine
	delivery     func() // which stays when the message is reused
}

// CanWait reports whether m is seldom waited for, and so may go with a later message.
func (m *Message) CanWait() bool { return m.canWait }

// Delivery returns a function that passes m to a machine's Receive. For a step it
// seldom allocates.
func (m *Message) Delivery(to *Machine) func() {
	if m.receiver = to; m.delivery == nil {
		m.delivery = func() {
			to := m.receiver
			m.receiver = nil
			to.Receive(m)
		}
	}
	return m.delivery
}

type messageKind uint8

// The numbers cross processes, so add a kind just before numMessageKinds.
const (
	// About one round. rank is the sender, or in a failMessage the culprit.
	stepMessage    messageKind = iota // desc and summary, for one step of the exchange
	offerMessage                      // desc and summary, for the root of a quorum
	verdictMessage                    // desc; flag says that the receiver contributes; summary has the root's record
	dropMessage                       // the sender withdraws, with cause; ranks were missing; flag says that not all may hear
	failMessage                       // the round has failed, with cause; ranks were missing; flag as in a dropMessage
	checkMessage                      // has the receiver come to the round? If not, a cause makes this a dropMessage
	answerMessage                     // flag says that it has; ranks are those that the root of a quorum waits for

	// About a scope.
	countsMessage   // counts
	lagMessage      // counts; the sender is out of step, with cause
	leaveMessage    // counts; the sender makes no more calls, perhaps with cause; flag makes it a goneMessage too
	goneMessage     // the sender's last message in the scope
	openMessage     // parent, payload and deadline; ranks are the members unless all are, complemented if left out
	withdrawMessage // the opener's cancel, with cause; flag makes it a leaveMessage too

	lostMessage // in a farewell: the sender was told that rank is lost, with cause

	// From and to a call that has waited for a while.
	waitMessage  // desc; the sender waits in the round
	watchMessage // say when you have left the scope
	quitMessage  // the sender left it long ago

	// About a process.
	workEndedMessage // the sender's work with that number has ended, perhaps with cause

	// About a subgroup.
	enteredMessage // the sender's first message in it; number is the serial of the receiver's Split

	numMessageKinds
)

// messageKinds has a row for each kind. Nothing depends on their order.
var messageKinds = [numMessageKinds]struct {
	name   string
	traits messageTraits
}{
	stepMessage:      {"step", aboutRound | hasDesc | hasData},
	offerMessage:     {"offer", aboutRound | hasDesc | hasData},
	verdictMessage:   {"verdict", aboutRound | hasDesc | hasOutcome},
	dropMessage:      {"drop", aboutRound | hasOutcome | needsCause},
	failMessage:      {"fail", aboutRound | hasOutcome | needsCause},
	checkMessage:     {"check", aboutRound | hasOutcome},
	answerMessage:    {"answer", aboutRound | hasOutcome},
	countsMessage:    {"counts", hasOutcome},
	lagMessage:       {"lag", hasOutcome | needsCause},
	leaveMessage:     {"leave", hasOutcome},
	goneMessage:      {"gone", hasOutcome},
	openMessage:      {"open", hasOutcome},
	withdrawMessage:  {"withdraw", hasOutcome | needsCause},
	lostMessage:      {"lost", hasOutcome | needsCause},
	waitMessage:      {"wait", aboutRound | hasDesc},
	watchMessage:     {"watch", 0},
	quitMessage:      {"quit", 0},
	workEndedMessage: {"work-ended", hasOutcome | hasNumber},
	enteredMessage:   {"entered", hasNumber},
}

// messageTraits say which fields of a Message are sent.
type messageTraits uint8

const (
	aboutRound messageTraits = 1 << iota // series and number
	hasDesc                              // desc and summary
	hasData                              // the payload holds elements, and so is aligned
	hasOutcome                           // ranks, cause and counts
	hasNumber                            // number, in a message that is not about a round
	needsCause                           // without a cause, the message is malformed
)

func (k messageKind) has(t messageTraits) bool { return messageKinds[k].traits&t != 0 }

// A count says how many calls the sender has made on a series since it last said.
type count struct {
	series seriesKey
	calls  int64
}

// A scopeID is the same on every member, and is never used again.
type scopeID struct {
	kind   scopeKind
	origin int
	serial uint64
}

type scopeKind uint8

const (
	rootScope   scopeKind = iota
	runScope              // counted in order by each process
	streamScope           // likewise
	splitScope            // named after its origin's call of Split
	openScope             // named after its origin's call of Open
)

// A seriesKey is a round.SeriesID whose ends are ranks in the whole group. A rank
// that sends to itself has one series for each seat.
type seriesKey struct {
	round.SeriesID
	receiving bool
}

// mirrored returns the series as its other end has it.
func (k seriesKey) mirrored() seriesKey {
	k.receiving = k.Class == round.Transfers && !k.receiving
	return k
}

// otherEnd returns the peer on a series of transfers.
func (k seriesKey) otherEnd() int {
	if k.receiving {
		return k.From
	}
	return k.To
}

// concerns reports whether rank, if in the scope, has a part in the series.
func (k seriesKey) concerns(rank int) bool {
	return k.Class != round.Transfers || k.otherEnd() == rank
}
