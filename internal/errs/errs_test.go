package errs

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"runtime"
	"strings"
	"testing"
	"unicode/utf8"

	"go.uber.org/goleak"

	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.Cleanup(testenv.Exit)) }

func TestKindAndTextSurviveEncoding(t *testing.T) {
	for _, kind := range append(travelling[:], errors.New("of no kind")) {
		sent := fmt.Errorf("step 3: %w", kind)
		got := Decode(Encode(sent))
		if got.Error() != sent.Error() {
			t.Errorf("%q became %q", sent, got)
		}
		for _, other := range travelling {
			if errors.Is(got, other) != errors.Is(sent, other) {
				t.Errorf("%q: matching %q changed", sent, other)
			}
		}
	}
	if err := Decode(Encode(nil)); err != nil {
		t.Errorf("nil became %v", err)
	}
}

func TestLongTextIsCutBetweenCharacters(t *testing.T) {
	text := Decode(Encode(errors.New(strings.Repeat("€", MaxText)))).Error()
	if len(text) > MaxText+len("…") || !utf8.ValidString(text) {
		t.Errorf("got %d bytes, valid %v", len(text), utf8.ValidString(text))
	}
}

func TestAnErrorWhoseMethodsPanicStillEncodes(t *testing.T) {
	if Decode(Encode((*fs.PathError)(nil))) == nil {
		t.Error("the error was lost")
	}
}

func TestFromContextMatchesTheCauseAndTheCancel(t *testing.T) {
	ctx, cancel := context.WithCancelCause(t.Context())
	if err := FromContext(ctx); err != nil {
		t.Fatalf("a live context gave %v", err)
	}
	cancel(NotFound)
	if err := FromContext(ctx); !errors.Is(err, NotFound) || !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestIsolateNamesACrashAndPassesAnErrorOn(t *testing.T) {
	if err := Isolate("it", func() error { return NotFound }); err != NotFound {
		t.Errorf("an error became %v", err)
	}
	for want, crash := range map[string]func(){"it: panic: boom": func() { panic("boom") }, "it: called runtime.Goexit": runtime.Goexit} {
		err := Isolate("it", func() error { crash(); return nil })
		if !errors.Is(err, Internal) || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
