//go:build linux

package cloudtest

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/troupe-engine/troupe/checkpoint"
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/testkit/storetest"
	"github.com/troupe-engine/troupe/tensor"
)

// test runs what every cloud must pass.
func (c *cloud) test(t *testing.T) {
	storetest.Run(t, c.locate)
	t.Run("few requests", c.readsInFewRequests)
	t.Run("in parallel", c.readsInParallel)
	t.Run("a cut answer", c.resumesACutAnswer)
	t.Run("a cut listing or upload", c.repeatsOtherCutRequests)
	t.Run("a busy server", c.outlastsABusyServer)
	t.Run("one version", c.keepsToOneVersion)
	t.Run("refusals last", c.reportsRefusalsAsLasting)
	t.Run("two savers", c.letsTwoSaveOneStep)
}

// model has tensors of size bytes, which differ from each other and with fill.
func model(tensors, size int, fill byte) *checkpoint.Checkpoint {
	c := &checkpoint.Checkpoint{Tensors: map[string]*tensor.Tensor{}}
	for i := range tensors {
		values := make([]byte, size)
		for j := range values {
			values[j] = byte(j%251+i) + fill
		}
		c.Tensors[fmt.Sprintf("t%03d", i)], _ = tensor.Wrap(values, size)
	}
	return c
}

// foreign is the model as another tool would write it, with no checksums.
func foreign(tensors, size int, fill byte) []byte {
	c := model(tensors, size, fill)
	var entries []string
	var data []byte
	for _, name := range slices.Sorted(maps.Keys(c.Tensors)) {
		entries = append(entries, fmt.Sprintf(`%q: {"dtype": "U8", "shape": [%d], "data_offsets": [%d, %d]}`, name, size, len(data), len(data)+size))
		data = c.Tensors[name].AppendBytes(data)
	}
	header := "{" + strings.Join(entries, ", ") + "}"
	return slices.Concat(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), []byte(header), data)
}

// put may be called on any goroutine.
func put(t *testing.T, location string, content []byte) {
	store, name, err := checkpoint.OpenStore(t.Context(), location)
	if err == nil {
		defer store.(io.Closer).Close()
		err = store.(checkpoint.Writer).Write(t.Context(), name, bytes.NewReader(content))
	}
	if err != nil {
		t.Error(err)
	}
}

func loads(t *testing.T, location string, want *checkpoint.Checkpoint) {
	t.Helper()
	got, err := checkpoint.Load(t.Context(), location)
	if must(t, err); !maps.EqualFunc(got.Tensors, want.Tensors, tensor.Equal) {
		t.Error("other tensors were loaded")
	}
}

func readsEach(t *testing.T, location string, want *checkpoint.Checkpoint) {
	t.Helper()
	f, err := checkpoint.Open(t.Context(), location)
	must(t, err)
	defer f.Close()
	for _, name := range slices.Sorted(maps.Keys(want.Tensors)) {
		got, err := f.Tensor(t.Context(), name)
		if must(t, err); !tensor.Equal(got, want.Tensors[name]) {
			t.Errorf("%s has other values", name)
		}
	}
}

var readers = map[string]func(*testing.T, string, *checkpoint.Checkpoint){"Load": loads, "File.Tensor": readsEach}

// readsContent is for tests that list nothing.
func readsContent(r *http.Request) bool {
	return r.Method == http.MethodGet && !strings.HasPrefix(r.URL.Path, "/storage/v1/")
}

// startOf returns the first byte that r asks for.
func startOf(r *http.Request) (offset int) {
	fmt.Sscanf(r.Header.Get("Range")+r.Header.Get("X-Ms-Range"), "bytes=%d", &offset)
	return offset
}

func record(r *http.Request, server http.Handler) *httptest.ResponseRecorder {
	answer := httptest.NewRecorder()
	server.ServeHTTP(answer, r)
	return answer
}

// replay sends the first n bytes of the answer's body.
func replay(w http.ResponseWriter, answer *httptest.ResponseRecorder, n int) {
	maps.Copy(w.Header(), answer.Header())
	w.WriteHeader(answer.Code)
	w.Write(answer.Body.Bytes()[:n])
	w.(http.Flusher).Flush()
}

func (c *cloud) readsInFewRequests(t *testing.T) {
	for _, size := range []int{64, 8 << 10} {
		want := model(300, size, 1)
		must(t, checkpoint.Save(t.Context(), c.locate("small"), want))
		for name, read := range readers {
			var requests atomic.Int32
			c.meddle(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
				requests.Add(1)
				server.ServeHTTP(w, r)
			})
			read(t, c.locate("small"), want)
			if t.Logf("%s of 300 tensors of %d bytes: %d requests", name, size, requests.Load()); requests.Load() > 10 {
				t.Error("that is more than 10")
			}
		}
	}
}

// Two ranges are held until both have been asked for.
func (c *cloud) readsInParallel(t *testing.T) {
	want := model(1, 20<<20, 1)
	must(t, checkpoint.Save(t.Context(), c.locate("parallel"), want))
	for name, read := range readers {
		var late atomic.Int32
		both := make(chan struct{})
		c.meddle(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			if startOf(r) >= 8<<20 {
				if late.Add(1) == 2 {
					close(both)
				}
				select {
				case <-both:
				case <-r.Context().Done():
				}
			}
			server.ServeHTTP(w, r)
		})
		if read(t, c.locate("parallel"), want); late.Load() != 2 {
			t.Errorf("%s asked for %d ranges past the first", name, late.Load())
		}
	}
}

func (c *cloud) resumesACutAnswer(t *testing.T) {
	want := model(1, 10<<20, 1)
	put(t, c.locate("cut"), foreign(1, 10<<20, 1))
	for name, read := range readers {
		for victim := range int32(3) { // the header, the first range, the last
			var reads atomic.Int32
			c.meddle(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
				if !readsContent(r) || reads.Add(1) != victim+1 {
					server.ServeHTTP(w, r)
					return
				}
				answer := record(r, server)
				replay(w, answer, answer.Body.Len()/2)
				panic(http.ErrAbortHandler)
			})
			if read(t, c.locate("cut"), want); reads.Load() != 4 {
				t.Errorf("%s made %d reads, want 3 and one more for the cut", name, reads.Load())
			}
		}
	}
}

func (c *cloud) repeatsOtherCutRequests(t *testing.T) {
	var cut atomic.Bool
	c.meddle(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if cut.Swap(true) {
			server.ServeHTTP(w, r)
			return
		}
		if r.Method == http.MethodGet {
			answer := record(r, server)
			replay(w, answer, answer.Body.Len()/2)
		}
		panic(http.ErrAbortHandler)
	})
	must(t, checkpoint.Save(t.Context(), c.locate("others/step-000000000000.safetensors"), model(1, 1, 1)))
	cut.Store(false)
	must(t, latest(t, c.locate("others")))
}

func refuse(w http.ResponseWriter, r *http.Request, status int) {
	io.Copy(io.Discard, r.Body)
	w.Header().Set("Retry-After-Ms", "1") // which Azure's client heeds
	w.WriteHeader(status)
}

// The first request of each sort gets a 503.
func (c *cloud) outlastsABusyServer(t *testing.T) {
	var seen sync.Map
	c.meddle(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		sort := fmt.Sprint(r.Method, readsContent(r), slices.Sorted(maps.Keys(r.URL.Query())), r.URL.Query()["uploadType"], r.URL.Query()["comp"])
		if _, again := seen.LoadOrStore(sort, true); again {
			server.ServeHTTP(w, r)
		} else {
			refuse(w, r, http.StatusServiceUnavailable)
		}
	})
	series, err := checkpoint.OpenSeries(t.Context(), c.locate("busy"), 1)
	must(t, err)
	defer series.Close()
	must(t, series.Save(t.Context(), model(1, 1, 1)))
	want := model(1, 17<<20, 2) // in parts
	want.Step = 1
	must(t, series.Save(t.Context(), want))
	if steps, err := series.Steps(t.Context()); err != nil || !slices.Equal(steps, []int{1}) {
		t.Errorf("the steps are %v, with the error %v", steps, err)
	}
	loads(t, c.locate("busy/step-000000000001.safetensors"), want)
}

const oneSecond, nextSecond = "Thu, 01 Jan 2026 00:00:00 GMT", "Thu, 01 Jan 2026 00:00:01 GMT"

// Every answer gives the same time, as if both versions were written in one second.
func (c *cloud) keepsToOneVersion(t *testing.T) {
	const tensors, size = 3, 3 << 20
	location := c.locate("versions")
	replaceAt := func(victim int32, successor []byte) {
		c.meddler.Store(nil)
		put(t, location, foreign(tensors, size, 1))
		var reads atomic.Int32
		c.meddle(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			if readsContent(r) && reads.Add(1) == victim {
				put(t, location, successor)
			}
			answer := record(r, server)
			answer.Header().Set("Last-Modified", oneSecond)
			replay(w, answer, answer.Body.Len())
		})
	}
	for victim := int32(1); victim <= 3; victim++ {
		replaceAt(victim, foreign(tensors, size, 2))
		loads(t, location, model(tensors, size, 2))
	}
	replaceAt(3, foreign(1, 1, 2))
	loads(t, location, model(1, 1, 2))

	replaceAt(2, foreign(tensors, size, 2))
	f, err := checkpoint.Open(t.Context(), location)
	must(t, err)
	defer f.Close()
	_, err = f.Tensor(t.Context(), "t001")
	isOnly(t, err, errs.Unavailable)
}

func (c *cloud) reportsRefusalsAsLasting(t *testing.T) {
	isOnly(t, latest(t, c.locateIn("misspelt", "run")), errs.FailedPrecondition)
	for status, want := range map[int]error{
		http.StatusBadRequest: errs.FailedPrecondition, http.StatusUnauthorized: errs.FailedPrecondition,
		http.StatusForbidden: errs.FailedPrecondition, http.StatusMethodNotAllowed: errs.FailedPrecondition,
		http.StatusRequestEntityTooLarge: errs.ResourceExhausted,
	} {
		c.meddle(t, func(w http.ResponseWriter, r *http.Request, _ http.Handler) { refuse(w, r, status) })
		isOnly(t, latest(t, c.locate("refused")), want)
		isOnly(t, checkpoint.Save(t.Context(), c.locate("refused"), model(1, 1, 1)), want)
		_, err := checkpoint.Load(t.Context(), c.locate("refused"))
		isOnly(t, err, want)
	}
}

// One saver runs from start to end while the other is at a chosen request.
func (c *cloud) letsTwoSaveOneStep(t *testing.T) {
	series, err := checkpoint.OpenSeries(t.Context(), c.locate("rivals"), 1)
	must(t, err)
	defer series.Close()
	must(t, series.Save(t.Context(), model(1, 1, 1)))
	want := model(1, 17<<20, 2) // in parts
	for name, chosen := range map[string]func(*http.Request) bool{
		"looking at the old file": readsContent,
		"committing": func(r *http.Request) bool {
			q := r.URL.Query() // as Azure, S3 and Google have it
			return q.Get("comp") == "blocklist" || r.Method == http.MethodPost && q.Has("uploadId") ||
				q.Has("upload_id") && !strings.HasSuffix(r.Header.Get("Content-Range"), "*")
		},
	} {
		var overtaken atomic.Bool
		c.meddle(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			if chosen(r) && !overtaken.Swap(true) {
				if err := series.Save(t.Context(), model(1, 7<<20, 3)); err != nil {
					t.Error(err)
				}
			}
			server.ServeHTTP(w, r)
		})
		if err := series.Save(t.Context(), want); err != nil || !overtaken.Load() {
			t.Errorf("while %s, overtaken is %v and the error is %v", name, overtaken.Load(), err)
		}
		loads(t, c.locate("rivals/step-000000000000.safetensors"), want)
	}
}
