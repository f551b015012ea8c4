package clustertest

import (
	"context"
	"encoding/json"
	"net/http/httptest"
	"runtime"
	"strings"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/collectives"
)

// What [Links] says of a link.
const (
	SharedMemory = "shared memory"
	TLS          = "TLS"
	Plaintext    = "plaintext"
)

// Nearby is what carries a link between two processes of this host, by default.
func Nearby() string {
	if runtime.GOOS == "linux" {
		return SharedMemory
	}
	return TLS
}

// DebugPage returns what an engine's debug page answers to a query.
func DebugPage(e *troupe.Engine, query string) string {
	response := httptest.NewRecorder()
	e.DebugHandler().ServeHTTP(response, httptest.NewRequest("GET", "/?"+query, nil))
	return response.Body.String()
}

// Links returns what carries the link to each rank of another process, as the
// debug page tells it.
func Links(e *troupe.Engine) map[int]string {
	var page struct {
		Links []struct {
			Ranks     []int
			Transport string
		}
	}
	_ = json.Unmarshal([]byte(DebugPage(e, "format=json")), &page) // the links are then missed
	links := map[int]string{}
	for _, link := range page.Links {
		for _, rank := range link.Ranks {
			switch links[rank] = link.Transport; {
			case strings.HasSuffix(link.Transport, "-tcp with TLS"):
				links[rank] = TLS
			case strings.HasSuffix(link.Transport, "-tcp"):
				links[rank] = Plaintext
			}
		}
	}
	return links
}

// ConnectAll has r hear from every other rank, which makes all its links.
func ConnectAll(ctx context.Context, r *collectives.Rank) error {
	parts := make([][]byte, r.Size())
	for i := range parts {
		parts[i] = make([]byte, 128<<10) // too large to be passed on by others
	}
	_, err := collectives.AllToAll(ctx, r, parts)
	return err
}
