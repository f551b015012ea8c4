package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"path/filepath"
	"regexp"
	"strings"
	"sync"

	"github.com/troupe-engine/troupe/checkpoint/internal/cloud"
	"github.com/troupe-engine/troupe/internal/errs"
)

// An Opener returns the store for a URL such as s3://bucket?region=r, which has
// no path. If the store is an io.Closer, it is closed after use.
type Opener func(ctx context.Context, bucket *url.URL) (Store, error)

const fileScheme = "file"

var (
	openers     sync.Map                                          // by scheme
	validScheme = regexp.MustCompile(`^[a-zA-Z][a-zA-Z0-9+.-]+$`) // one letter would be a Windows drive
)

// Register makes a URL scheme known to the whole process. It is usually called
// from an init function.
func Register(scheme string, open Opener) error {
	if !validScheme.MatchString(scheme) {
		return errs.Invalid("%q is not a URL scheme of two or more characters", scheme)
	}
	if open == nil {
		return errs.Invalid("the opener of scheme %q is nil", scheme)
	}
	if scheme = strings.ToLower(scheme); scheme != fileScheme {
		if _, taken := openers.LoadOrStore(scheme, open); !taken {
			return nil
		}
	}
	return errs.New(errs.AlreadyExists, "the scheme %q has a store already", scheme)
}

// OpenStore splits a location into a store and a name in it: s3://bucket/a/b
// gives that bucket and "a/b". A plain path or a file:// URL gives the local
// disk, where names are paths. It is for listing a store, or wrapping one in your
// own. Close the store if it is an io.Closer.
func OpenStore(ctx context.Context, location string) (store Store, name string, err error) {
	at, err := openPlace(ctx, location)
	return at.store, at.name, err
}

// A place is a name in an open store.
type place struct {
	store Store
	root  string // scheme://bucket/, without a password or query, which may be secret
	name  string
}

func (at place) String() string { return at.root + at.name }

func (at place) close() error {
	if c, ok := at.store.(io.Closer); ok {
		return c.Close()
	}
	return nil
}

// explain says where an error happened, and sees to it that one caused by the
// context matches the context's, whatever a store made of it.
func (at place) explain(ctx context.Context, doing string, err *error) {
	if *err == nil {
		return
	}
	if ended := errs.FromContext(ctx); ended != nil && !errors.Is(*err, context.Cause(ctx)) {
		*err = fmt.Errorf("%w (%v)", ended, *err)
	}
	*err = fmt.Errorf("%s %q: %w", doing, at, *err)
}

// need finds one of a store's optional methods.
func need[T any](at place, method string) (T, error) {
	able, ok := at.store.(T)
	if !ok {
		return able, errs.New(errs.FailedPrecondition, "the store has no %s method", method)
	}
	return able, nil
}

func openFile(ctx context.Context, location string) (place, error) {
	at, err := openPlace(ctx, location)
	if err == nil && at.isFolder() {
		return place{}, errors.Join(errs.Invalid("%q names no file", at), at.close())
	}
	return at, err
}

func openPlace(ctx context.Context, location string) (place, error) {
	if err := checkContext(ctx); err != nil {
		return place{}, err
	}
	if location == "" {
		return place{}, errs.Invalid("the location is empty")
	}
	scheme, _, isURL := strings.Cut(location, "://")
	if !isURL || !validScheme.MatchString(scheme) {
		return place{store: new(disk), name: filepath.ToSlash(location)}, nil
	}
	u, err := url.Parse(location)
	if err != nil || strings.Contains(location, "#") { // the parser's error would quote the URL
		return place{}, errs.Invalid("the %s:// URL is malformed: in a name, write %% as %%25, ? as %%3F and # as %%23", scheme)
	}
	if u.Scheme == fileScheme {
		return placeOnDisk(u)
	}
	open, known := openers.Load(u.Scheme)
	if !known {
		return place{}, unknownScheme(u.Scheme)
	}
	at := place{root: u.Scheme + "://" + u.Host + "/", name: strings.TrimPrefix(u.Path, "/")}
	u.Path, u.RawPath = "", ""
	if at.store, err = open.(Opener)(ctx, u); err == nil && at.store == nil {
		err = errs.Invalid("the opener returned no store")
	}
	if at.explain(ctx, "opening the store of", &err); err != nil {
		return place{}, err
	}
	return at, nil
}

func placeOnDisk(u *url.URL) (place, error) {
	if u.Host != "" && u.Host != "localhost" || u.Path == "" || u.RawQuery != "" {
		return place{}, errs.Invalid("a file URL is file:///absolute/path, with no host or query")
	}
	name := u.Path
	if filepath.VolumeName(name[1:]) != "" { // file:///C:/path
		name = name[1:]
	}
	return place{store: new(disk), name: name}, nil
}

func unknownScheme(scheme string) error {
	if driver, ok := cloud.Drivers[scheme]; ok {
		return errs.New(errs.NotFound, "no store has the scheme %q: import _ %q and _ %q", scheme, cloud.Package, driver)
	}
	return errs.New(errs.NotFound, "no store has the scheme %q: import the package that calls checkpoint.Register for it, as %q does for s3, gs and azblob",
		scheme, cloud.Package)
}
