package checkpoint_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/troupe-engine/troupe/checkpoint"
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/testkit/storetest"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

func TestTheDiskPassesTheStoreSuite(t *testing.T) {
	testenv.Slow(t)
	dir := t.TempDir()
	storetest.Run(t, func(name string) string { return dir + "/" + name })
}

func TestAPlainPathIsTakenAsItIs(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	for _, name := range []string{"here", "new/deep/100% #1"} {
		is(t, checkpoint.Save(t.Context(), name, pair(1, 1)), nil)
		loads(t, (&url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(dir), "/") + "/" + name}).String(), pair(1, 1))
	}
}

// closing counts how often it is closed.
type closing struct {
	memory
	closed int
}

func (c *closing) Open(context.Context, string) (checkpoint.Object, error) { return &c.memory, nil }

func (c *closing) Close() error {
	c.closed++
	return nil
}

func TestAURLSplitsIntoABucketAndAName(t *testing.T) {
	var bucket string
	scheme := fmt.Sprint("split", schemes.Add(1))
	open := func(_ context.Context, u *url.URL) (checkpoint.Store, error) {
		bucket = u.String()
		return new(memory), nil
	}
	is(t, checkpoint.Register(scheme, open), nil)
	_, name, err := checkpoint.OpenStore(t.Context(), strings.ToUpper(scheme)+"://bucket/path/to/an%20object?region=r")
	if err != nil || bucket != scheme+"://bucket?region=r" || name != "path/to/an object" {
		t.Errorf("got %q, %q and the error %v", bucket, name, err)
	}
	is(t, checkpoint.Register(scheme, open), errs.AlreadyExists, scheme)
	is(t, checkpoint.Register("file", open), errs.AlreadyExists)
	is(t, checkpoint.Register("s3://", open), errs.InvalidArgument)
	is(t, checkpoint.Register("unused", nil), errs.InvalidArgument)
}

// vacant is a store with nothing in it.
type vacant struct{ rewritable }

func (*vacant) Open(context.Context, string) (checkpoint.Object, error) { return nil, errs.NotFound }

func TestBadLocationsAreExplained(t *testing.T) {
	root, dir := mount(new(vacant)), t.TempDir()
	for _, c := range []struct {
		location string
		kind     error
		says     string
	}{
		{"s3://bucket/file", errs.NotFound, `import _ "github.com/troupe-engine/troupe/checkpoint/blob" and _ "gocloud.dev/blob/s3blob"`},
		{"hdfs://bucket/file", errs.NotFound, "checkpoint.Register"},
		{"", errs.InvalidArgument, "empty"},
		{strings.TrimSuffix(root, "/"), errs.InvalidArgument, "names no file"},
		{root + "dir/?key=hidden", errs.InvalidArgument, "names no file"},
		{root + "100%?key=hidden", errs.InvalidArgument, "malformed"},
		{root + "run#2", errs.InvalidArgument, "malformed"},
		{"file://relative/path", errs.InvalidArgument, "file:///absolute/path"},
		{dir, errs.InvalidArgument, "is a directory"},
	} {
		for _, err := range []error{
			checkpoint.Save(t.Context(), c.location, pair(1, 1)),
			failure(checkpoint.Load(t.Context(), c.location)),
			failure(checkpoint.Open(t.Context(), c.location)),
		} {
			if is(t, err, c.kind, c.says); strings.Contains(err.Error(), "hidden") {
				t.Errorf("%q shows the query", err)
			}
		}
	}
	is(t, failure(checkpoint.Load(t.Context(), filepath.Join(dir, "absent"))), errs.NotFound, "absent")
	var none context.Context
	is(t, failure(checkpoint.Load(none, version1)), errs.InvalidArgument, "context is nil")
}

func TestAStoreNeedsOnlyTheMethodsThatAreUsed(t *testing.T) {
	readOnly := mount(&memory{content: must(os.ReadFile(version1))})
	loads(t, readOnly+"file", sample())
	is(t, checkpoint.Save(t.Context(), readOnly+"file", sample()), errs.FailedPrecondition, "no Write method")
	is(t, failure(must(checkpoint.OpenSeries(t.Context(), readOnly, 0)).Latest(t.Context())), errs.FailedPrecondition, "no List method")

	writable := mount(new(rewritable))
	is(t, must(checkpoint.OpenSeries(t.Context(), writable, 0)).Save(t.Context(), sample()), nil)
	is(t, must(checkpoint.OpenSeries(t.Context(), writable, 1)).Save(t.Context(), sample()), errs.FailedPrecondition,
		"step 1200 is saved", "no Delete method")
}

func TestAStoreIsClosedOnceForEachUse(t *testing.T) {
	store := &closing{memory: memory{content: must(os.ReadFile(version1))}}
	root := mount(store)
	loads(t, root+"file", sample())
	is(t, must(checkpoint.Open(t.Context(), root+"file")).Close(), nil)
	series := must(checkpoint.OpenSeries(t.Context(), root, 0))
	is(t, errors.Join(series.Close(), series.Close()), nil)
	is(t, checkpoint.Save(t.Context(), root+"file", sample()), errs.FailedPrecondition)
	is(t, checkpoint.Save(t.Context(), root, sample()), errs.InvalidArgument)
	store.content = nil
	is(t, failure(checkpoint.Open(t.Context(), root+"file")), checkpoint.ErrDamaged)
	if store.closed != 6 {
		t.Errorf("6 uses closed it %d times", store.closed)
	}
}

// lazy claims to have written what it never read.
type lazy struct{ memory }

func (*lazy) Write(context.Context, string, io.Reader) error { return nil }

func TestAStoreThatStopsEarlyIsFoundOut(t *testing.T) {
	is(t, checkpoint.Save(t.Context(), mount(new(lazy))+"file", sample()), errs.Internal, "still to write")
}

func TestACancelAtAnyWriteLeavesThePreviousCheckpoint(t *testing.T) {
	file := tempFile(t)
	is(t, checkpoint.Save(t.Context(), file, pair(1, 40)), nil)
	cause := errors.New("the node is being drained")
	for at := 0; ; at++ {
		ctx, cancel := context.WithCancelCause(t.Context())
		writes := 0
		err := checkpoint.Save(ctx, watch(func(string) {
			if writes++; writes > at {
				cancel(cause)
			}
		})+filepath.ToSlash(file), pair(2, 40))
		if cancel(nil); writes <= at {
			is(t, err, nil)
			loads(t, file, pair(2, 40))
			return
		}
		is(t, err, context.Canceled, cause.Error())
		loads(t, file, pair(1, 40))
		if left := filesIn(filepath.Dir(file)); !slices.Equal(left, []string{filepath.Base(file)}) {
			t.Errorf("the directory holds %q", left)
		}
	}
}

func TestASaveLeavesTheDraftOfAnotherAlone(t *testing.T) {
	file := tempFile(t)
	other := sync.OnceFunc(func() { is(t, checkpoint.Save(t.Context(), file, pair(1, 1)), nil) })
	is(t, checkpoint.Save(t.Context(), watch(func(string) { other() })+filepath.ToSlash(file), pair(2, 1)), nil)
	loads(t, file, pair(2, 1))
}

// BenchmarkDisk gives the time of a save and a load of 256 MiB as a ratio to
// that of writing and syncing, and of reading, the bare bytes.
func BenchmarkDisk(b *testing.B) {
	c, file := pair(1, 32<<20), tempFile(b)
	is(b, checkpoint.Save(b.Context(), file, c), nil)
	bare := must(os.ReadFile(file))
	var total [4]time.Duration
	for b.Loop() {
		for i, f := range []func() error{
			func() error { return checkpoint.Save(b.Context(), file, c) },
			func() error {
				f := must(os.Create(file + ".bare"))
				return errors.Join(failure(f.Write(bare)), f.Sync(), f.Close())
			},
			func() error { return failure(checkpoint.Load(b.Context(), file)) },
			func() error { return failure(os.ReadFile(file + ".bare")) },
		} {
			runtime.GC()
			start := time.Now()
			is(b, f(), nil)
			total[i] += time.Since(start)
		}
	}
	b.ReportMetric(total[0].Seconds()/total[1].Seconds(), "save/write")
	b.ReportMetric(total[2].Seconds()/total[3].Seconds(), "load/read")
}
