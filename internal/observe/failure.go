package observe

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/troupe-engine/troupe/internal/errs"
)

// The kinds that say what the caller chose, and not that something is wrong.
const (
	canceled = "canceled"
	leftOut  = "left_out"
)

// kinds has each cause before the broader kind that it also matches.
var kinds = []struct {
	err  error
	name string
}{
	{errs.LeftOut, leftOut},
	{errs.Mismatch, "mismatch"},
	{errs.PeerLost, "peer_lost"},
	{errs.OutOfStep, "out_of_step"},
	{errs.Undecided, "undecided"},
	{context.DeadlineExceeded, "deadline_exceeded"},
	{context.Canceled, canceled},
	{errs.Internal, "internal"},
	{errs.ResourceExhausted, "resource_exhausted"},
	{errs.Unavailable, "unavailable"},
	{errs.FailedPrecondition, "failed_precondition"},
	{errs.NotFound, "not_found"},
	{errs.AlreadyExists, "already_exists"},
	{errs.InvalidArgument, "invalid_argument"},
}

func kindOf(err error) string {
	if err == nil {
		return ""
	}
	for _, kind := range kinds {
		if errors.Is(err, kind.err) {
			return kind.name
		}
	}
	return "_OTHER" // OpenTelemetry's word for it
}

// failed leaves out cancels, which a busy service has all the time.
func (e *Event) failed() bool { return e.Err != nil && e.kind != canceled && e.kind != leftOut }

// Limits on what is kept or sent of one event.
const (
	maxText  = 1 << 10
	maxRanks = 64
)

func (e *Event) errorText() string { return clean(fmt.Sprint(e.Err)) }

func (e *Event) someMissing() []int { return e.Missing[:min(len(e.Missing), maxRanks)] }

// clean makes a user's text short, and valid UTF-8, without which an OTLP exporter
// cannot encode the batch that it is in.
func clean(text string) string {
	if len(text) > maxText {
		return strings.ToValidUTF8(text[:maxText], "") + "…"
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}

// blameProvider is deferred around the calls that set up a user's provider.
func blameProvider(err *error) {
	if crash := recover(); crash != nil {
		*err = errs.Crashed(crash)
	}
	if *err != nil {
		*err = errs.Invalid("setting up OpenTelemetry: %w", *err)
	}
}
