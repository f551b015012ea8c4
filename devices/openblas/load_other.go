//go:build !((linux || darwin) && (amd64 || arm64))

package openblas

import (
	"fmt"
	"runtime"
)

func load(string) (*library, error) {
	return nil, fmt.Errorf("this backend cannot load OpenBLAS on %s/%s", runtime.GOOS, runtime.GOARCH)
}
