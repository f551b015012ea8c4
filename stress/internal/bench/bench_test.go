package bench

import (
	"bytes"
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "bench" { // a rank that launch has started
		os.Exit(Main(os.Args[2:], os.Stdout, os.Stderr))
	}
	goleak.VerifyTestMain(m, goleak.Cleanup(testenv.Exit))
}

func rowsOf(t *testing.T, args string) (rows []row) {
	t.Helper()
	var stdout, stderr bytes.Buffer
	if code := Main(strings.Fields("-json -duration 100us "+args), &stdout, &stderr); code != 0 {
		t.Fatalf("%s: status %d: %s", args, code, &stderr)
	}
	for decoder := json.NewDecoder(&stdout); decoder.More(); {
		rows = append(rows, row{})
		if err := decoder.Decode(&rows[len(rows)-1]); err != nil {
			t.Fatal(err)
		}
	}
	return rows
}

func TestEveryCollectiveTypeAndOpIsChecked(t *testing.T) {
	testenv.Slow(t)
	var cases []string
	for collective := range busFactors {
		cases = append(cases, "-rewrite -collective "+collective)
	}
	for name, elemType := range elemTypes {
		for op := range ops {
			if op != "mean" || elemType.code.IsFloat() {
				cases = append(cases, "-type "+name+" -op "+op)
			}
		}
	}
	for _, args := range cases {
		if rows := rowsOf(t, "-ranks 3 -sizes 1K "+args); len(rows) != 1 || rows[0].Wrong != 0 || rows[0].Median <= 0 {
			t.Errorf("%s: got %+v", args, rows)
		}
	}
}

func TestRanksCanBeProcesses(t *testing.T) {
	testenv.Slow(t)
	t.Setenv("GORACE", "atexit_sleep_ms=0") // for the ranks
	for _, transport := range []string{overShm, overTCP, overTLS} {
		rows := rowsOf(t, "-ranks 2 -sizes 8,128K -transport "+transport)
		if len(rows) != 2 || rows[1].Transport != transport || rows[1].Count != 32<<10 || rows[1].Bus != rows[1].Algorithm {
			t.Errorf("got %+v", rows)
		}
	}
}

func TestADelayIsAddedToEveryLink(t *testing.T) {
	t.Setenv("GORACE", "atexit_sleep_ms=0")
	// Three ranks go up a tree and down again, so no machine can be quicker than this.
	if rows := rowsOf(t, "-ranks 3 -sizes 8 -transport tcp -delay 10ms"); len(rows) != 1 || rows[0].RoundTrips < 0.9 {
		t.Errorf("got %+v, want a round trip or more", rows)
	}
}

func TestSizesRunFromMinToMax(t *testing.T) {
	got, err := sizeRange("8", "1KiB", 4)
	if want := []int{8, 32, 128, 512, 1024}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
}

func TestBadArgumentsAreNamed(t *testing.T) {
	for args, want := range map[string]string{
		"-collective sum":          `-collective "sum"`,
		"-type int32 -op mean":     "not int32",
		"-sizes 8,,1K":             `"" is not a size`,
		"-sizes 99999999999999G":   "not a size",
		"-sizes 1000000G":          "memory",
		"-min 2K -max 1K":          "above",
		"-factor 1":                "-factor",
		"-ranks 0":                 "-ranks",
		"-transport carrierpigeon": "-transport",
		"-delay 5ms":               "needs -transport tcp or tls",
		"-transport tcp -delay 1h": "-delay must be",
		"extra":                    `"extra"`,
	} {
		var stdout, stderr bytes.Buffer
		if code := Main(strings.Fields(args), &stdout, &stderr); code != 2 || !strings.Contains(stderr.String(), want) {
			t.Errorf("%s: status %d, %q; want 2 and %q", args, code, &stderr, want)
		}
	}
}
