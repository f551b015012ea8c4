//go:build !noasm

package kernels

import (
	"golang.org/x/sys/cpu"

	"github.com/troupe-engine/troupe/internal/numeric/elem"
)

// variants lists the variants that this CPU can run, the best last.
func variants() []*variant {
	all := []*variant{portable()}
	if !cpu.X86.HasAVX2 || !cpu.X86.HasFMA || !cpu.X86.HasF16C {
		return all
	}
	all = append(all, avx2())
	if cpu.X86.HasAVX512F && cpu.X86.HasAVX512DQ && cpu.X86.HasAVX512VL {
		all = append(all, avx512())
	}
	return all
}

func avx2() *variant {
	v := portable()
	v.name = "avx2"
	setAVX2Folds(&v.folds)
	v.widenFloat16, v.narrowFloat16 = widenFloat16AVX2, narrowFloat16AVX2
	v.widenBFloat16, v.narrowBFloat16 = widenBFloat16AVX2, narrowBFloat16AVX2
	v.zip[Add], v.zipRight[Add], v.zipLeft[Add] = zipAddAVX2, zipRightAddAVX2, zipLeftAddAVX2
	v.zip[Sub], v.zipRight[Sub], v.zipLeft[Sub] = zipSubAVX2, zipRightSubAVX2, zipLeftSubAVX2
	v.zip[Mul], v.zipRight[Mul], v.zipLeft[Mul] = zipMulAVX2, zipRightMulAVX2, zipLeftMulAVX2
	v.zip[Div], v.zipRight[Div], v.zipLeft[Div] = zipDivAVX2, zipRightDivAVX2, zipLeftDivAVX2
	v.zip[Minimum], v.zipRight[Minimum], v.zipLeft[Minimum] = zipMinAVX2, zipRightMinAVX2, zipLeftMinAVX2
	v.zip[Maximum], v.zipRight[Maximum], v.zipLeft[Maximum] = zipMaxAVX2, zipRightMaxAVX2, zipLeftMaxAVX2
	v.scaleAdd = scaleAddAVX2
	v.relu, v.reluGrad = reluAVX2, reluGradAVX2
	v.exp, v.tanh, v.sigmoid = expAVX2, tanhAVX2, sigmoidAVX2
	v.sum, v.max = sumAVX2, maxAVX2
	v.products = productsAVX2()
	return v
}

// avx512 widens only the matrix multiply. The rest mostly waits for memory.
func avx512() *variant {
	v := avx2()
	v.name = "avx512"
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
