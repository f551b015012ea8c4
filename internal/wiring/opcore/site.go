package opcore

import (
	"path"
	"reflect"
	"runtime"
	"strconv"
	"strings"
)

// A Site is where an op was issued: the innermost calls of that goroutine's stack.
// Taking one costs as much as a small op, and reading it far more.
type Site [24]uintptr

// Here returns the site of the call to the function that calls it.
//
//go:noinline
func Here() *Site {
	s := new(Site)
	runtime.Callers(3, s[:])
	return s
}

var module = strings.TrimSuffix(reflect.TypeFor[Site]().PkgPath(), "internal/wiring/opcore")

// Suffix returns the user's line as it ends an error: " (at model.go:12)". It is
// empty if s is nil or has no such line.
func (s *Site) Suffix() string {
	if s == nil {
		return ""
	}
	for frames, more := runtime.CallersFrames(s[:]), true; more; {
		var f runtime.Frame
		if f, more = frames.Next(); f.Line > 0 && isUsers(&f) {
			return " (at " + path.Base(f.File) + ":" + strconv.Itoa(f.Line) + ")"
		}
	}
	return ""
}

func isUsers(f *runtime.Frame) bool {
	if strings.HasSuffix(f.Function, ".Dispatch") { // a user's dispatcher only passes the op on
		return false
	}
	if rest, ours := strings.CutPrefix(f.Function, module); ours {
		return strings.HasPrefix(rest, "examples/") || strings.HasSuffix(f.File, "_test.go")
	}
	return !strings.HasPrefix(f.Function, "runtime.") && !strings.HasPrefix(f.Function, "sync.")
}
