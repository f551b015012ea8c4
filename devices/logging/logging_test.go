package logging_test

import (
	"bytes"
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/devices"
	"github.com/troupe-engine/troupe/devices/logging"
	"github.com/troupe-engine/troupe/internal/testkit/enginetest"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

// addLogging adds LOG:0, and returns a check of what it has logged since the
// last check, once h has ended.
func addLogging(f *enginetest.Fixture) (logged func(h ops.Handle, lines ...string)) {
	var log bytes.Buffer
	f.OK(f.Engine.AddDevice("LOG:0", logging.New(slog.New(slog.NewTextHandler(&log, nil)))))
	return func(h ops.Handle, want ...string) {
		f.Helper()
		_ = h.Wait(f.Context())
		got := slices.Collect(strings.Lines(log.String()))
		if !slices.EqualFunc(got, want, strings.Contains) {
			f.Errorf("the log is %q, want %q", got, want)
		}
		log.Reset()
	}
}

func wraps(f *enginetest.Fixture, h ops.Handle, want string) {
	f.Helper()
	f.On(h, "LOG:0")
	buffer, err := devices.BufferOf(f.Context(), h, "LOG")
	if f.OK(err); buffer.(*tensor.Tensor).String() != want {
		f.Errorf("the buffer holds %v, want %s", buffer, want)
	}
}

func TestCopiesAndOpsAreLogged(t *testing.T) {
	enginetest.BothModes(t, func(f *enginetest.Fixture) {
		logged, s := addLogging(f), f.S.On("LOG:0")
		x := ops.Copy(f.S, enginetest.M(f.S), "LOG:0")
		logged(x, `msg="copy in" tensor="float32[2 2]"`)
		product := ops.MatMul(s, x, enginetest.M(f.S))
		logged(product, "copy in", "msg=op name=MatMul")
		wraps(f, product, enginetest.PrintedMM)
		logged(ops.Copy(s, product, "CPU:0"), "copy out")

		failed := ops.Assert(s, ops.Scalar(s, false), "one\ntwo")
		logged(failed, "copy in", `level=ERROR msg="op failed" name=Assert`)
		f.Fails(failed, troupe.ErrInvalidArgument)
	})
}

func TestEveryOpOnAVariablePassesThroughTheDevice(t *testing.T) {
	enginetest.BothModes(t, func(f *enginetest.Fixture) {
		logged := addLogging(f)
		v := ops.NewVariable(f.S.On("LOG:0"), tensor.Float32)
		logged(v.Handle(), "CreateVariable")
		logged(v.Assign(f.S, enginetest.Num(f.S, 111)), "copy in", "AssignVariable")
		read := v.Read(f.S)
		logged(read, "ReadVariable")
		wraps(f, read, "float32 111")
		logged(v.Destroy(f.S), "DestroyVariable")
		f.OK(f.S.Sync(f.Context()))
	})
}
