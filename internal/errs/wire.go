package errs

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
)

// Causes of failed rounds that callers tell apart. Package collectives exports them.
var (
	Mismatch  = Invalid("the ranks disagree")
	PeerLost  = New(Unavailable, "peer lost")
	LeftOut   = New(Unavailable, "left out of the quorum")
	OutOfStep = New(FailedPrecondition, "out of step")
	Undecided = New(Unavailable, "the verdict is unknown")
)

// Blameless marks the loss of a process that was not at fault, as when its keeper was
// starved. The error of a round then names no rank.
var Blameless = New(PeerLost, "lost through no fault of its own")

// WorkFailed marks the news that the work which another process gave to Elastic has failed.
// It is a PeerLost, since that is what a program's work expects when a process gives up.
var WorkFailed = New(PeerLost, "the work of another process failed")

// Newcomers is exported by package cluster.
var Newcomers = New(Unavailable, "newcomers are waiting for the next generation")

// Causes of failed calls to actors. Package actors exports them.
var (
	Stopped  = New(FailedPrecondition, "the actor has stopped")
	Deadlock = New(FailedPrecondition, "the call would wait for itself")
)

// travelling is what errors.Is still finds after Decode. An error's position is
// its bit on the wire, so add only at the end.
var travelling = [...]error{
	InvalidArgument, NotFound, AlreadyExists, FailedPrecondition, Unavailable, ResourceExhausted, Internal,
	context.Canceled, context.DeadlineExceeded,
	Mismatch, PeerLost, LeftOut, OutOfStep, Undecided, Newcomers, Blameless, WorkFailed,
	Stopped, Deadlock,
}

// MaxText is how many bytes of an error's text cross a process.
const MaxText = 8 << 10

const maskBytes = 4

// Encode returns err's kinds and text for another process. Nil is empty.
func Encode(err error) []byte {
	if err == nil {
		return nil
	}
	text := fmt.Sprint(err) // which survives an Error method that panics
	if len(text) > MaxText {
		text = strings.ToValidUTF8(text[:MaxText], "") + "…"
	}
	return append(binary.LittleEndian.AppendUint32(nil, kindsOf(err)), text...)
}

func kindsOf(err error) (mask uint32) {
	defer func() { _ = recover() }() // a user's Unwrap or Is must not take down the sender
	for bit, kind := range travelling {
		if errors.Is(err, kind) {
			mask |= 1 << bit
		}
	}
	return mask
}

// Decode is the inverse of Encode.
func Decode(b []byte) error {
	if len(b) == 0 {
		return nil
	}
	if len(b) < maskBytes {
		return New(Internal, "another process sent a damaged error")
	}
	e := &decoded{text: string(b[maskBytes:])}
	for bit, kind := range travelling {
		if binary.LittleEndian.Uint32(b)&(1<<bit) != 0 {
			e.kinds = append(e.kinds, kind)
		}
	}
	return e
}

// CancelledElsewhere reports whether err is a cancel that came from another process.
func CancelledElsewhere(err error) bool {
	e, ok := errors.AsType[*decoded](err)
	return ok && errors.Is(e, context.Canceled)
}

type decoded struct {
	text  string
	kinds []error
}

func (e *decoded) Error() string   { return e.text }
func (e *decoded) Unwrap() []error { return e.kinds }
