package blob

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"gocloud.dev/gcerrors"
	"golang.org/x/oauth2"
	"google.golang.org/api/googleapi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/troupe-engine/troupe/checkpoint/internal/cloud"
	"github.com/troupe-engine/troupe/internal/errs"
)

// The AWS client's errors, by their methods, so that it need not be linked.
type (
	awsResponse interface {
		error
		HTTPStatusCode() int
	}
	awsCode interface {
		error
		ErrorCode() string
	}
	awsOperation interface {
		error
		Service() string
		Unwrap() error
	}
	awsConnection interface {
		error
		ConnectionError() bool
	}
)

// errCut marks a request that began well.
var errCut = errors.New("the answer broke off")

// A redacted error leaves out the query of the URL that it quotes, where Azure's shared
// access signatures are.
type redacted struct{ error }

func (r redacted) Unwrap() error { return r.error }

func (r redacted) Error() string {
	if request, ok := errors.AsType[*url.Error](r.error); ok {
		if _, query, _ := strings.Cut(request.URL, "?"); query != "" {
			return strings.ReplaceAll(r.error.Error(), "?"+query, "")
		}
	}
	return r.error.Error()
}

// classify gives a driver's error one of Troupe's kinds.
func classify(err error) error {
	if errors.Is(err, cloud.ErrReplaced) {
		return cloud.ErrReplaced
	}
	return errs.New(kindOf(err), "%w", redacted{err})
}

// kindOf asks the driver last. Drivers know few errors, and call an object missing when
// they could not look for it, which would have a program start afresh and overwrite it.
func kindOf(err error) error {
	code := statusOf(err)
	switch {
	case code == http.StatusInsufficientStorage || code == http.StatusRequestEntityTooLarge || hasCode(err, "EntityTooLarge", "QuotaExceeded"):
		return errs.ResourceExhausted
	case passing(code) || overtaken(err) || hasCode(err, "RequestTimeout", "OperationAborted", "ConditionalRequestConflict", "InternalError", "SlowDown"):
		return errs.Unavailable
	case lacksCredentials(err):
		return errs.FailedPrecondition
	case code == http.StatusNotFound:
		return errs.NotFound
	case code >= http.StatusMultipleChoices || misaddressed(err):
		return errs.FailedPrecondition
	case disconnected(err):
		return errs.Unavailable
	}
	if kind, ok := kinds[gcerrors.Code(err)]; ok {
		return kind
	}
	return errs.FailedPrecondition
}

var kinds = map[gcerrors.ErrorCode]error{
	gcerrors.NotFound:          errs.NotFound,
	gcerrors.AlreadyExists:     errs.AlreadyExists,
	gcerrors.InvalidArgument:   errs.InvalidArgument,
	gcerrors.ResourceExhausted: errs.ResourceExhausted,
	gcerrors.DeadlineExceeded:  errs.Unavailable,
	gcerrors.Internal:          errs.Unavailable,
}

// statusOf returns the HTTP status that caused err, or 0.
func statusOf(err error) int {
	if token, ok := errors.AsType[*oauth2.RetrieveError](err); ok && token.Response != nil {
		return token.Response.StatusCode
	}
	if google, ok := errors.AsType[*googleapi.Error](err); ok {
		return google.Code
	}
	if azure, ok := errors.AsType[*azcore.ResponseError](err); ok {
		return azure.StatusCode
	}
	if aws, ok := errors.AsType[awsResponse](err); ok {
		return aws.HTTPStatusCode()
	}
	return 0
}

func passing(code int) bool {
	return code == http.StatusRequestTimeout || code == http.StatusTooManyRequests ||
		code >= http.StatusInternalServerError && code != http.StatusNotImplemented && code != http.StatusHTTPVersionNotSupported
}

// hasCode is for S3's errors whose status does not tell their kind.
func hasCode(err error, codes ...string) bool {
	aws, ok := errors.AsType[awsCode](err)
	return ok && slices.Contains(codes, aws.ErrorCode())
}

// lacksCredentials reports whether what failed was a request for credentials.
func lacksCredentials(err error) bool {
	for rest := err; ; {
		aws, ok := errors.AsType[awsOperation](rest)
		if !ok {
			_, ok = errors.AsType[*oauth2.RetrieveError](err)
			return ok
		}
		if rest = aws.Unwrap(); aws.Service() != "S3" {
			// A machine outside EC2 has no such service to reach. Others are only down.
			return aws.Service() == "ec2imds" || !disconnected(rest)
		}
	}
}

// misaddressed reports whether the endpoint lacks its scheme, or its host does not exist
// or is not the server meant.
func misaddressed(err error) bool {
	if request, ok := errors.AsType[*url.Error](err); ok && !strings.HasPrefix(request.URL, "http://") && !strings.HasPrefix(request.URL, "https://") {
		return true
	}
	name, ok := errors.AsType[*net.DNSError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, plain := errors.AsType[tls.RecordHeaderError](err)
	return ok && name.IsNotFound || untrusted || plain || errors.Is(err, http.ErrSchemeMismatch)
}

func disconnected(err error) bool {
	_, socket := errors.AsType[*net.OpError](err)
	_, lookup := errors.AsType[*net.DNSError](err)
	_, aws := errors.AsType[awsConnection](err)
	late, ok := errors.AsType[net.Error](err)
	return socket || lookup || aws || ok && late.Timeout() || status.Code(err) == codes.Unavailable ||
		errors.Is(err, errCut) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}
