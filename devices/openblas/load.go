//go:build (linux || darwin) && (amd64 || arm64)

package openblas

import (
	"errors"
	"fmt"
	"runtime"
	"strings"

	"github.com/ebitengine/purego"
)

func usualNames() []string {
	if runtime.GOOS == "darwin" {
		return []string{"libopenblas.dylib", "/opt/homebrew/opt/openblas/lib/libopenblas.dylib", "/usr/local/opt/openblas/lib/libopenblas.dylib"}
	}
	return []string{"libopenblas.so.0", "libopenblas.so"}
}

// open returns the handle of the named library, or of the installed one.
func open(name string) (uintptr, error) {
	names := []string{name}
	if name == "" {
		names = usualNames()
	} else if strings.Contains(name, "\x00") {
		return 0, fmt.Errorf("%q is not a file name", name)
	}
	// The loader keeps the text of its last error for each thread.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var failures []error
	for _, name := range names {
		handle, err := purego.Dlopen(name, purego.RTLD_NOW|purego.RTLD_LOCAL)
		if err == nil {
			return handle, nil
		}
		failures = append(failures, err)
	}
	return 0, fmt.Errorf("cannot load OpenBLAS from %q; install it (libopenblas0 on Debian, openblas in Homebrew) or set Backend.Library: %w",
		names, errors.Join(failures...))
}

func load(name string) (*library, error) {
	handle, err := open(name)
	if err != nil {
		return nil, err
	}
	lib := new(library)
	var config func() string
	for _, f := range []struct {
		symbol string
		into   any
	}{{"openblas_get_config", &config}, {"cblas_sgemm", &lib.sgemm}, {"cblas_dgemm", &lib.dgemm}} {
		address, err := purego.Dlsym(handle, f.symbol)
		if err != nil {
			return nil, errors.Join(fmt.Errorf("the library %q is not OpenBLAS: it has no %s", name, f.symbol), purego.Dlclose(handle))
		}
		purego.RegisterFunc(f.into, address)
	}
	if strings.Contains(config(), "USE64BITINT") {
		return nil, fmt.Errorf("the library %q takes 64-bit integers: use a build with 32-bit ones", name)
	}
	return lib, nil
}
