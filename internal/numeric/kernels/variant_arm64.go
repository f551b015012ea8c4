//go:build !noasm

package kernels

// variants lists the variants that this CPU can run, the best last. Every arm64 has NEON.
func variants() []*variant {
	v := portable()
	v.name = "neon"
	v.products = productsNEON()
	return []*variant{portable(), v}
}
