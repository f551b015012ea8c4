//go:build !noasm

package kernels

const levelNEON = 1

// variants lists the variants that this CPU can run, the best last. Every arm64 has NEON.
func variants() []*variant {
	v := portable()
	v.name, v.level = "neon", levelNEON
	setNEONFolds(&v.folds)
	v.products = productsNEON()
	return []*variant{portable(), v}
}
