//go:build !(amd64 || arm64) || noasm

package kernels

// variants lists the variants that this CPU can run, the best last.
func variants() []*variant { return []*variant{portable()} }
