package troupe_test

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/testkit/enginetest"
	"github.com/troupe-engine/troupe/ops"
)

func ask(e *troupe.Engine, method, query string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	e.DebugHandler().ServeHTTP(w, httptest.NewRequest(method, "/any/path"+query, nil))
	return w
}

func pageOf(f *enginetest.Fixture) string { return ask(f.Engine, "GET", "").Body.String() }
func jsonOf(f *enginetest.Fixture) string { return ask(f.Engine, "GET", "?format=json").Body.String() }

func startBarrier(f *enginetest.Fixture, r *collectives.Rank, key string) {
	collectives.Start(f.Context(), r, func(ctx context.Context, r *collectives.Rank) error {
		return collectives.Barrier(ctx, r, collectives.Key(key))
	})
}

func TestThePageSaysWhoIsMissing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := enginetest.New(t)
		group, err := f.Engine.NewGroup(6)
		f.OK(err)
		startBarrier(f, group.Rank(1), "epoch")
		x := enginetest.Nums(f.SP, 1, 2)
		f.OK(x.Wait(t.Context()))
		f.Hold("CPU:1")
		ops.Neg(f.SP, ops.AllReduce(f.SP, x, collectives.Sum))
		synctest.Wait()

		says(t, pageOf(f), "<strong>ranks 0, 2–5</strong>", "<strong>rank 1 (CPU:1)</strong>", "PARALLEL:0, group of 2", "without troupe.WithFlightRecorder")
		says(t, jsonOf(f),
			`{"collective":"barrier","key":"epoch","group_size":6,"arrived_ranks":[1],"missing_ranks":[0,2,3,4,5]}`,
			`"device":"PARALLEL:0","arrived_ranks":[0],"missing_ranks":[1],"missing_devices":["CPU:1"]}`,
			`{"name":"CPU:1","busy":true,"queued":1,"started_ops":1}`,
			`{"name":"PARALLEL:0","replicas":["CPU:0","CPU:1"],"busy":false,"queued":0,"started_ops":1}`,
			`"busy_streams":2,"waiting_ops":1`)

		f.OK(f.Engine.Close())
		says(t, jsonOf(f), `"open_rounds":[]`)
	})
}

func TestTheRecordIsBoundedAndKeepsFailures(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := enginetest.New(t, troupe.WithFlightRecorder(3))
		x := enginetest.Num(f.S, 1)
		long := errors.New(strings.Repeat("é", 1<<20))
		f.Fails(enginetest.Through(f.S, x, func(*ops.KernelContext) error { return long }), long)
		f.OK(staggered(t.Context(), f, []int{0, 5, 1}, gatherFromTwo))
		for range 100 {
			x = ops.Neg(f.S, x)
		}
		f.OK(ops.Sin(f.S, ops.Abs(f.S, x)).Wait(t.Context()))
		group, err := f.Engine.NewGroup(2)
		f.OK(err)
		for i := range 1005 {
			startBarrier(f, group.Rank(0), strconv.Itoa(i))
		}

		type entry struct {
			Op, Collective, Error string
			Missing               []int `json:"missing_ranks"`
		}
		var got struct {
			Recent, Problems []entry
			Rounds           []entry `json:"open_rounds"`
			LeftOut          int     `json:"unlisted_rounds"`
		}
		f.OK(json.Unmarshal([]byte(jsonOf(f)), &got))
		if r := got.Recent; len(r) != 3 || r[0].Op != "Sin" || r[1].Op != "Abs" || r[2].Op != "Neg" {
			t.Errorf("the recent entries are %v", r)
		}
		if p := got.Problems; len(p) != 2 || p[0].Collective != "gather" || len(p[0].Missing) != 1 || p[0].Missing[0] != 1 ||
			!strings.HasSuffix(p[1].Error, "é…") || len(p[1].Error) > 1100 {
			t.Errorf("the problems are %.2000v", p)
		}
		if len(got.Rounds) != 1000 || got.LeftOut != 5 {
			t.Errorf("%d open rounds are listed, and %d left out", len(got.Rounds), got.LeftOut)
		}
	})
}

func TestUsersTextStaysTextOnThePage(t *testing.T) {
	const text = "<img src=x>\"&\n\xff"
	f := enginetest.New(t, troupe.WithFlightRecorder(8))
	f.Fails(enginetest.Through(f.S, enginetest.Num(f.S, 1), func(*ops.KernelContext) error { panic(text) }), troupe.ErrInternal)
	group, err := f.Engine.NewGroup(2)
	f.OK(err)
	ended, cancel := context.WithCancelCause(t.Context())
	cancel(errors.New(text))
	f.Is(collectives.Barrier(ended, group.Rank(0), collectives.Key(text)), context.Canceled)
	startBarrier(f, group.Rank(0), text)

	page, data := pageOf(f), jsonOf(f)
	omits(t, page+data, "<img")
	if n := strings.Count(page, `&#34;&lt;img src=x&gt;\&#34;&amp;\n\xff&#34;`); n != 3 { // open, recent, and in its error
		t.Errorf("the key is quoted %d times in:\n%s", n, page)
	}
	says(t, page, "panic: &lt;img src=x&gt;", "Recent ops and rounds")
	if !json.Valid([]byte(data)) {
		t.Errorf("not JSON: %s", data)
	}
}

func TestTheRecorderRefusesBadInput(t *testing.T) {
	f := enginetest.New(t)
	for _, n := range []int{-1, 1<<16 + 1} {
		_, err := troupe.New(troupe.WithFlightRecorder(n))
		f.Is(err, troupe.ErrInvalidArgument, "flight recorder", strconv.Itoa(n))
	}
	for want, got := range map[int]*httptest.ResponseRecorder{
		http.StatusMethodNotAllowed:    ask(f.Engine, "POST", ""),
		http.StatusBadRequest:          ask(f.Engine, "GET", "?format=xml"),
		http.StatusInternalServerError: ask(nil, "GET", ""),
	} {
		if got.Code != want {
			t.Errorf("got %d %q, want %d", got.Code, got.Body, want)
		}
	}
}
