package bench

import (
	"encoding/json"
	"fmt"
	"io"
	"time"
)

// A row is the result for one size. Bandwidths are in GB/s.
type row struct {
	Collective string  `json:"collective"`
	Ranks      int     `json:"ranks"`
	Transport  string  `json:"transport"`
	Type       string  `json:"type"`
	Op         string  `json:"op"`
	Bytes      int     `json:"bytes"`
	Count      int     `json:"count"`
	Median     float64 `json:"median_us"`
	P99        float64 `json:"p99_us"`
	Algorithm  float64 `json:"algbw_gb_s"`
	Bus        float64 `json:"busbw_gb_s"`
	Wrong      int     `json:"wrong"`
	RoundTrips float64 `json:"round_trips,omitempty"` // Median, as a multiple of -delay
}

type report struct {
	*settings
	ranks int
	out   io.Writer
}

func newReport(s *settings, ranks int, out io.Writer) report {
	if !s.json {
		fmt.Fprintf(out, "# %s, %s %v, %d ranks, transport %s\n", s.collective, s.typeName, s.op, ranks, s.transport)
		fmt.Fprintf(out, "#%11s %11s %12s %12s %11s %11s %6s", "size (B)", "count", "median (µs)", "p99 (µs)", "algbw GB/s", "busbw GB/s", "wrong")
		if s.delay > 0 {
			fmt.Fprintf(out, "  round trips of %v", s.delay)
		}
		fmt.Fprintln(out)
	}
	return report{s, ranks, out}
}

func (rep report) add(r row) {
	r.Collective, r.Ranks, r.Transport, r.Type, r.Op = rep.collective, rep.ranks, rep.transport, rep.typeName, rep.op.String()
	r.Algorithm = float64(r.Bytes) / r.Median / 1e3
	r.Bus = r.Algorithm * busFactors[rep.collective](float64(rep.ranks))
	if rep.delay > 0 {
		r.RoundTrips = r.Median * float64(time.Microsecond) / float64(rep.delay)
	}
	if rep.json {
		_ = json.NewEncoder(rep.out).Encode(r) // as with Fprintf, nobody is left to tell
		return
	}
	fmt.Fprintf(rep.out, "%12d %11d %12.2f %12.2f %11.2f %11.2f %6d", r.Bytes, r.Count, r.Median, r.P99, r.Algorithm, r.Bus, r.Wrong)
	if rep.delay > 0 {
		fmt.Fprintf(rep.out, " %12.1f", r.RoundTrips)
	}
	fmt.Fprintln(rep.out)
}
