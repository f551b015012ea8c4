package blob

import (
	"context"
	"errors"
	"fmt"
	"net/http/httptrace"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/googleapis/gax-go/v2"
	"google.golang.org/api/googleapi"

	"github.com/troupe-engine/troupe/internal/errs"
)

// How long a store may be silent. No client limits the wait for an answer, and
// Google's repeats a read for ever. An upload shows progress only between parts.
const (
	answerLimit = time.Minute
	uploadLimit = 5 * time.Minute
)

var errSilent = errs.New(errs.Unavailable, "the store has not answered")

// request makes a call of the driver, ends it when it has shown no progress for limit,
// and gives its error a kind.
func request(ctx context.Context, limit time.Duration, call func(ctx context.Context, progress func()) error) error {
	watched, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	timer := time.AfterFunc(limit, func() { cancel(errSilent) })
	defer timer.Stop()
	var connected atomic.Bool
	trace := &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }}
	err := call(httptrace.WithClientTrace(watched, trace), func() { timer.Reset(limit) })
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return fmt.Errorf("%w (%v)", errs.FromContext(ctx), redacted{err})
	case watched.Err() != nil:
		return fmt.Errorf("%w for %v (%v)", errSilent, limit, redacted{err})
	}
	// Most of the ways in which a connection fails, over HTTP/2 above all, have no exported type.
	if _, transport := errors.AsType[*url.Error](err); transport && connected.Load() && statusOf(err) == 0 {
		err = fmt.Errorf("%w: %w", errCut, err)
	}
	return classify(err)
}

const maxTries = 8

// repeat is for the few failures that a client leaves to its caller.
func repeat(ctx context.Context, worthwhile func(error) bool, try func() error) error {
	pauses := gax.Backoff{Initial: 100 * time.Millisecond, Max: 2 * time.Second}
	for tries := 1; ; tries++ {
		err := try()
		if err == nil || tries == maxTries || !worthwhile(err) {
			return err
		}
		if gax.Sleep(ctx, pauses.Pause()) != nil {
			return fmt.Errorf("%w (%v)", errs.FromContext(ctx), err)
		}
	}
}

// leftToUs reports whether a failed write or deletion needs another try. Google's client
// repeats neither unless told to, which takes its own types and so would link it into
// every program.
func (s store) leftToUs(err error) bool {
	_, google := errors.AsType[*googleapi.Error](err)
	return overtaken(err) || (google || s.scheme == "gs") && errors.Is(err, errs.Unavailable) && !errors.Is(err, errSilent)
}

// overtaken reports whether another upload to the same name ended first, on which
// Azure drops the blocks of all the others.
func overtaken(err error) bool {
	azure, ok := errors.AsType[*azcore.ResponseError](err)
	return ok && azure.ErrorCode == "InvalidBlockList"
}
