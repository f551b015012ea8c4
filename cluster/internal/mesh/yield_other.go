//go:build !linux

package mesh

import "runtime"

func yieldCore() { runtime.Gosched() }
