// Package debugpage shows an engine's snapshot and flight record over HTTP.
package debugpage

import (
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"html/template"
	"net/http"
	"strings"
	"time"

	"github.com/troupe-engine/troupe/internal/observe"
	"github.com/troupe-engine/troupe/internal/observe/snapshot"
)

const (
	snapshotLimit = time.Second // for a group's actor to answer
	maxRows       = 200         // of each of the recorder's lists, on the page
	maxRanges     = 32          // of ranks, in one cell
)

//go:embed page.html
var source string

type handler struct {
	snapshot func(context.Context) snapshot.Engine
	record   func() observe.Record
	page     *template.Template
}

// New parses the page, so that a program that shows none links no templates.
func New(snapshot func(context.Context) snapshot.Engine, record func() observe.Record) http.Handler {
	page := template.Must(template.New("page").Funcs(template.FuncMap{
		"ranks":  ranks,
		"newest": func(list []entry) []entry { return list[:min(len(list), maxRows)] },
		"brief":  brief,
		"join":   strings.Join,
	}).Parse(source))
	return &handler{snapshot, record, page}
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header, format := w.Header(), r.URL.Query().Get("format")
	switch {
	case r.Method != http.MethodGet && r.Method != http.MethodHead:
		header.Set("Allow", "GET, HEAD")
		http.Error(w, "the method must be GET or HEAD", http.StatusMethodNotAllowed)
		return
	case format != "" && format != "json":
		http.Error(w, fmt.Sprintf("the format is %q, and can only be json", format), http.StatusBadRequest)
		return
	}
	ctx, cancel := context.WithTimeout(r.Context(), snapshotLimit)
	defer cancel()
	report := newReport(h.snapshot(ctx), h.record())

	header.Set("Cache-Control", "no-store")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'")
	// Writing fails only when the client has gone.
	if format == "json" {
		header.Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(report)
		return
	}
	header.Set("Content-Type", "text/html; charset=utf-8")
	_ = h.page.Execute(w, report)
}

// ranks writes an ascending list as in "ranks 0–3, 7".
func ranks(list []int) string {
	switch len(list) {
	case 0:
		return "none"
	case 1:
		return fmt.Sprint("rank ", list[0])
	}
	var ranges []string
	for len(list) > 0 && len(ranges) < maxRanges {
		n := 1
		for n < len(list) && list[n] == list[0]+n {
			n++
		}
		if n < 3 {
			n, ranges = 1, append(ranges, fmt.Sprint(list[0]))
		} else {
			ranges = append(ranges, fmt.Sprintf("%d–%d", list[0], list[n-1]))
		}
		list = list[n:]
	}
	if len(list) > 0 {
		ranges = append(ranges, fmt.Sprintf("and %d more", len(list)))
	}
	return "ranks " + strings.Join(ranges, ", ")
}

// brief rounds to three digits.
func brief(d time.Duration) time.Duration {
	unit := time.Duration(1)
	for d/unit >= 1000 {
		unit *= 10
	}
	return d.Round(unit)
}
