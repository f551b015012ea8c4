package logging_test

import (
	"context"
	"log"
	"log/slog"
	"os"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/devices/logging"
	"github.com/troupe-engine/troupe/ops"
)

func ExampleNew() {
	ctx := context.Background()
	eng, err := troupe.New(troupe.WithCPUs(1))
	if err != nil {
		log.Fatal(err)
	}
	defer eng.Close()
	onlyMessages := &slog.HandlerOptions{ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		if a.Key != slog.MessageKey {
			return slog.Attr{}
		}
		return a
	}}
	if err := eng.AddDevice("LOG:0", logging.New(slog.New(slog.NewTextHandler(os.Stdout, onlyMessages)))); err != nil {
		log.Fatal(err)
	}
	s := eng.Stream(ctx)
	x := ops.Copy(s, ops.Scalar(s, int32(3)), "LOG:0")
	if _, err := ops.Neg(s.On("LOG:0"), x).Value(ctx); err != nil {
		log.Fatal(err)
	}
	// Output:
	// msg="copy in"
	// msg=op
	// msg="copy out"
}
