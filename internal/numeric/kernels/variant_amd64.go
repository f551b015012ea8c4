//go:build !noasm

package kernels

import (
	"github.com/klauspost/cpuid/v2"
	"golang.org/x/sys/cpu"

	"github.com/troupe-engine/troupe/internal/numeric/elem"
)

const levelAVX2, levelAVX512 = 1, 2

// variants lists the variants that this CPU can run, the best last.
func variants() []*variant {
	all := []*variant{portable()}
	if !cpu.X86.HasAVX2 || !cpu.X86.HasFMA || !cpu.X86.HasF16C {
		return all
	}
	all = append(all, avx2())
	if cpu.X86.HasAVX512F && cpu.X86.HasAVX512DQ && cpu.X86.HasAVX512VL && cpu.X86.HasAVX512BW {
		all = append(all, avx512())
	}
	return all
}

func avx2() *variant {
	v := portable()
	v.name = "avx2"
	setAVX2Folds(&v.folds)
	v.level = levelAVX2
	v.products, v.fetchesOnce = productsAVX2(), cpuid.CPU.VendorID == cpuid.AMD
	return v
}

// avx512 keeps AVX2's folds, which mostly wait for memory.
func avx512() *variant {
	v := avx2()
	v.name, v.level = "avx512", levelAVX512
	v.products = productsAVX512()
	return v
}

// setAVX2Folds replaces every fold but Prod of 8-bit and 64-bit integers, for
// which AVX2 has no instruction.
func setAVX2Folds(f *foldTable) {
	set := func(t elem.Type, sum, prod, minimum, maximum func(*pass)) {
		f[t][elem.Sum], f[t][elem.Prod], f[t][elem.Min], f[t][elem.Max] = sum, prod, minimum, maximum
		if t.IsInteger() {
			f[t][elem.BitAnd], f[t][elem.BitOr], f[t][elem.BitXor] = foldAndBytes, foldOrBytes, foldXorBytes
		}
	}
	set(elem.Int8, foldSumInt8, f[elem.Int8][elem.Prod], foldMinInt8, foldMaxInt8)
	set(elem.Int16, foldSumInt16, foldProdInt16, foldMinInt16, foldMaxInt16)
	set(elem.Int32, foldSumInt32, foldProdInt32, foldMinInt32, foldMaxInt32)
	set(elem.Int64, foldSumInt64, f[elem.Int64][elem.Prod], foldMinInt64, foldMaxInt64)
	set(elem.Uint8, foldSumInt8, f[elem.Uint8][elem.Prod], foldMinUint8, foldMaxUint8)
	set(elem.Uint16, foldSumInt16, foldProdInt16, foldMinUint16, foldMaxUint16)
	set(elem.Uint32, foldSumInt32, foldProdInt32, foldMinUint32, foldMaxUint32)
	set(elem.Uint64, foldSumInt64, f[elem.Uint64][elem.Prod], foldMinUint64, foldMaxUint64)
	set(elem.Float16, foldSumFloat16, foldProdFloat16, foldMinFloat16, foldMaxFloat16)
	set(elem.BFloat16, foldSumBFloat16, foldProdBFloat16, foldMinBFloat16, foldMaxBFloat16)
	set(elem.Float32, foldSumFloat32, foldProdFloat32, foldMinFloat32, foldMaxFloat32)
	set(elem.Float64, foldSumFloat64, foldProdFloat64, foldMinFloat64, foldMaxFloat64)
	f[elem.Bool][elem.Any], f[elem.Bool][elem.All] = foldOrBytes, foldAndBytes
}
