//go:build unix

package troupe_test

import (
	"syscall"
	"testing"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/internal/testkit/enginetest"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

func TestAKernelMayGiveMappedMemoryUnderALimit(t *testing.T) {
	const size = 4096
	mapped, err := syscall.Mmap(-1, 0, size, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_ANON|syscall.MAP_PRIVATE)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = syscall.Munmap(mapped) })
	mapped[7] = 9
	f := enginetest.New(t, troupe.WithMemoryLimit(size+size/2))
	x := ops.Const(f.S, tensor.Vector(make([]uint8, size)))
	y := enginetest.Through(f.S, x, func(k *ops.KernelContext) error {
		given, err := tensor.Wrap(mapped, size)
		k.SetOutput(0, given)
		return err
	})
	f.OK(y.Wait(t.Context()))
	f.Fails(ops.Abs(f.S, x), troupe.ErrResourceExhausted, "4096 of its limit")
	f.Holds(ops.Max(f.S, y), "uint8 9")
}
