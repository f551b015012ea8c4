package etcd

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/troupe-engine/troupe/internal/errs"
)

const (
	leastWait   = 200 * time.Millisecond // for an answer, before another server is asked too
	retryPause  = 100 * time.Millisecond
	maxAttempts = 8 // at a time
)

// patience is how long a server may leave a heartbeat or a probe unanswered.
func (s *store) patience() time.Duration {
	return min(max(s.ttl/8, 500*time.Millisecond), 2*time.Second)
}

// call makes a request that is safe to repeat, even late, until etcd answers it.
func call[T any](ctx context.Context, s *store, try func(context.Context) (T, error)) (T, error) {
	answer, release, err := hedge(ctx, s, try)
	if err == nil {
		release()
	}
	return answer, err
}

type attempt[T any] struct {
	cancel context.CancelFunc
	answer T
	err    error
}

// hedge starts try again whenever it has failed or is slow, and takes the first answer.
// That attempt's context lasts until release, so the answer may be a stream.
//
// The client sends each request, and each login, to the next of its servers, a frozen one
// too. gRPC would drop that one after 10 s at the soonest, and has no hedging in Go.
func hedge[T any](ctx context.Context, s *store, try func(context.Context) (T, error)) (_ T, release context.CancelFunc, err error) {
	var (
		none    T
		pending []*attempt[T]
		running sync.WaitGroup
		ended   = make(chan *attempt[T])
	)
	defer func() {
		for _, a := range pending {
			a.cancel()
		}
		running.Wait()
	}()
	start := func() {
		if len(pending) == maxAttempts {
			pending[0].cancel()
			pending = pending[1:]
		}
		ctx, cancel := context.WithCancel(ctx)
		a := &attempt[T]{cancel: cancel}
		pending = append(pending, a)
		running.Go(func() {
			began := time.Now()
			if a.answer, a.err = try(ctx); a.err == nil {
				s.latency.Store(int64(time.Since(began)))
			}
			if ctx.Err() == nil {
				select {
				case ended <- a:
				case <-ctx.Done():
				}
			}
		})
	}

	wait := s.patience()
	if len(s.client.Endpoints()) > 1 { // but a slow etcd is not helped by more requests
		wait = min(max(2*time.Duration(s.latency.Load()), leastWait), wait)
	}
	conn, began := s.client.ActiveConnection(), time.Now()
	next, redial := time.NewTimer(wait), time.Tick(leastWait)
	for start(); ; {
		select {
		case a := <-ended:
			pending = slices.DeleteFunc(pending, func(other *attempt[T]) bool { return other == a })
			if a.err == nil {
				return a.answer, a.cancel, nil
			}
			a.cancel()
			err = rpctypes.Error(a.err)
			if kind := s.kindOf(err); kind != errs.Unavailable {
				return none, nil, errs.New(kind, "etcd refused a request: %w", err)
			}
			next.Reset(retryPause)
		case <-next.C:
			if len(pending) == 0 || conn.GetState() == connectivity.Ready {
				start()
			}
			wait = min(wait*5/4, s.patience())
			next.Reset(wait)
		case <-redial:
			// gRPC's pauses between dials soon grow longer than what is left of a lease.
			conn.ResetConnectBackoff()
			if s.entered && time.Since(began) > 2*s.ttl {
				return none, nil, errs.New(errs.Unavailable, "etcd has not served a request for %v%s", 2*s.ttl, s.diagnose(ctx, err))
			}
		case <-ctx.Done():
			return none, nil, fmt.Errorf("%w while waiting for etcd%s", errs.FromContext(ctx), s.diagnose(ctx, err))
		}
	}
}

// kindOf returns errs.Unavailable for whatever another try may mend.
func (s *store) kindOf(err error) error {
	code := status.Code(err)
	if known, ok := errors.AsType[rpctypes.EtcdError](err); ok {
		code = known.Code()
	}
	switch {
	case s.client.Ctx().Err() != nil:
		return errs.FailedPrecondition
	case errors.Is(err, rpctypes.ErrTooManyRequests):
		return errs.Unavailable
	case errors.Is(err, rpctypes.ErrInvalidAuthToken) || errors.Is(err, rpctypes.ErrAuthOldRevision):
		if s.client.Password != "" { // with which it logs in again
			return errs.Unavailable
		}
	}
	switch code {
	case codes.ResourceExhausted:
		return errs.ResourceExhausted
	case codes.Unauthenticated, codes.PermissionDenied, codes.InvalidArgument, codes.FailedPrecondition,
		codes.NotFound, codes.OutOfRange, codes.Unimplemented:
		return errs.FailedPrecondition
	}
	return errs.Unavailable
}

// diagnose ends the error of a wait. The client's calls wait for a connection and never
// say why there is none, such as a certificate that is not trusted. gRPC's health check does.
func (s *store) diagnose(ctx context.Context, last error) string {
	if conn := s.client.ActiveConnection(); conn.GetState() == connectivity.TransientFailure {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), leastWait)
		defer cancel()
		_, last = grpc_health_v1.NewHealthClient(conn).Check(ctx, new(grpc_health_v1.HealthCheckRequest))
	}
	if last == nil {
		return ""
	}
	return ": " + status.Convert(last).Message()
}
