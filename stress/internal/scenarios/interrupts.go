package scenarios

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/ops/graph"
	"github.com/troupe-engine/troupe/stress/internal/trial"
	"github.com/troupe-engine/troupe/tensor"
)

// An op reaches a worker as its name and attributes, so this one finds its hook by a number.
var (
	hooks    sync.Map
	lastHook atomic.Int64
	hookOp   = must(ops.Register(ops.Def{
		Name: "stress.Hook", Inputs: 1, Attrs: ops.NewAttrs("hook", 0), Shape: sameShape,
		Kernel: func(k *ops.KernelContext) error {
			k.SetOutput(0, k.Input(0))
			if hook, ok := hooks.Load(ops.Attr[int](k.Attrs(), "hook")); ok {
				return hook.(func(*ops.KernelContext) error)(k)
			}
			return nil // its trial is over
		},
	}))
)

// throughAnywhere is through for a device that may be remote.
func (s *stage) throughAnywhere(d ops.Dispatcher, x ops.Handle, hook func(*ops.KernelContext) error) ops.Handle {
	number := int(lastHook.Add(1))
	hooks.Store(number, hook)
	s.Cleanup(func() { hooks.Delete(number) })
	return ops.Apply(d, hookOp, ops.NewAttrs("hook", number), x)[0]
}

func interrupts(t *trial.Trial) { newStage(t).interruptKernels() }

// interruptKernels has kernels that end only with their context, while other streams wait for
// the devices. Those streams hang unless a cancel, or one replica's failure, reaches every kernel.
func (s *stage) interruptKernels() {
	s.Each(3, func(i int, d *trial.Dice) {
		for range 4 {
			if i == 0 {
				s.interruptKernel(d)
			}
			s.goodJob(d, "a kernel was interrupted")
		}
	})
}

func (s *stage) interruptKernel(d *trial.Dice) {
	ctx, cancel := context.WithCancelCause(s.Context())
	defer cancel(nil)
	fault, culprit, hookDice := s.Fault(), trial.Pick(d, -1, d.IntN(s.Replicas)), d.Fork()
	running, enter := context.WithCancel(s.Context())
	defer enter()
	formula := func(on ops.Dispatcher, x []ops.Handle) []ops.Handle {
		stuck := s.throughAnywhere(on, ops.Neg(on, x[0]), func(k *ops.KernelContext) error {
			if enter(); k.Replica() == culprit {
				hookDice.Linger()
				return fault
			}
			<-k.Context().Done()
			return context.Cause(k.Context())
		})
		return []ops.Handle{ops.AllReduce(on, ops.Neg(on, stuck), collectives.Sum)}
	}
	if d.OneIn(2) {
		compiled := must(graph.Trace("stuck", []ops.Spec{{DType: tensor.Float32, Shape: tensor.Shape{}}}, formula))
		formula = func(on ops.Dispatcher, x []ops.Handle) []ops.Handle { return compiled.Call(on, x...) }
	}
	if d := d.Fork(); culprit < 0 {
		defer s.Go(func() {
			if d.Linger(); !d.OneIn(3) {
				<-running.Done()
			}
			cancel(fault)
		})()
	}
	on := s.stream(ctx, d)
	err := formula(on, []ops.Handle{ops.Cast(on, ops.ReplicaIndex(on), tensor.Float32)})[0].Wait(s.Context())
	causedAnywhere(s.Trial, err, "an op that was interrupted", fault)
	s.goodJob(d, "a kernel was interrupted") // before the deferred cancel can help
}
