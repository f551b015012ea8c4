package checkpoint_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/checkpoint"
	"github.com/troupe-engine/troupe/cluster"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/loopback"
	"github.com/troupe-engine/troupe/internal/testkit/enginetest"
	"github.com/troupe-engine/troupe/internal/testkit/storetest"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/scheduler"
	"github.com/troupe-engine/troupe/tensor"
)

// A process is a node, with a bound stream that is placed on a replica for each of its ranks.
type process struct {
	*cluster.Node
	index int
	f     *enginetest.Fixture
	s     *scheduler.Stream
	vars  checkpoint.Variables
}

type job []*process

func joinJob(t *testing.T, locals ...int) job {
	j, addr, secret := make(job, len(locals)), must(loopback.FreeAddr()), rand.Text()
	for i := range j {
		j[i] = &process{index: i, f: enginetest.New(t)}
	}
	j.all(t, nil, func(p *process) (err error) {
		device := "CPU:1"
		switch locals[p.index] {
		case 1:
			if slices.Max(locals) > 1 { // or its ops would count processes, where the others' count ranks
				device = p.f.Parallel(device)
			}
		case 2:
			device = p.f.P
		case 3:
			device = p.f.Parallel(p.f.P, "CPU:2")
		}
		cfg := cluster.Config{Rank: p.index, Size: len(j), Local: locals[p.index], Addr: addr, Secret: secret}
		if p.Node, err = cluster.Join(t.Context(), p.f.Engine, cfg); err == nil {
			p.s = p.Stream(t.Context()).On(device)
		}
		return err
	})
	return j
}

func (j job) each(f func(*process) error) []error {
	failures := make([]error, len(j))
	var running sync.WaitGroup
	for i, p := range j {
		running.Go(func() { failures[i] = f(p) })
	}
	running.Wait()
	return failures
}

// all checks that f gives every process that kind of error, which says all of parts.
func (j job) all(t *testing.T, kind error, f func(*process) error, parts ...string) {
	t.Helper()
	for _, err := range j.each(f) {
		is(t, err, kind, parts...)
	}
}

// shardedAxes has the axis of each variable that is not mirrored.
var shardedAxes = map[string]int{"rows": 0, "one row": 0, "columns": -1, "middle": 1, "empty": 1, "large": 1}

func noiseOf(dtype tensor.DType, shape ...int) *tensor.Tensor {
	return must(tensor.FromBytes(dtype, noise(must(tensor.Zeros(dtype, shape...)).Len()*dtype.Size()), shape...))
}

func jobState(step int) *checkpoint.Checkpoint {
	return &checkpoint.Checkpoint{Step: step, Metadata: map[string]string{}, Tensors: tensors{
		"mirrored": tensor.Scalar(int64(step)),
		"rows":     tensor.Vector([]float32{1, 2, 3, 4, 5}),
		"one row":  noiseOf(tensor.Uint8, 1, 3),
		"columns":  noiseOf(tensor.Int16, 4, 7),
		"middle":   noiseOf(tensor.Int64, 2, 2, 3),
		"empty":    noiseOf(tensor.Int8, 0, 5),
	}}
}

// declare makes a variable for each of c's tensors.
func (p *process) declare(c *checkpoint.Checkpoint) {
	p.vars = checkpoint.Variables{}
	for name, t := range c.Tensors {
		if axis, sharded := shardedAxes[name]; sharded {
			p.vars[name] = ops.NewShardedVariable(p.s, t.DType(), t.Shape(), axis)
		} else {
			p.vars[name] = ops.NewVariable(p.s, t.DType(), t.Shape()...)
		}
	}
}

func (j job) hold(t *testing.T, c *checkpoint.Checkpoint) {
	j.all(t, nil, func(p *process) error {
		p.declare(c)
		return p.vars.Restore(t.Context(), p.s, c)
	})
}

func (j job) captures(t *testing.T, want *checkpoint.Checkpoint) {
	t.Helper()
	j.all(t, nil, func(p *process) error {
		got, err := p.vars.Capture(t.Context(), p.s, want.Step)
		if err == nil && !equal(got, want) {
			t.Errorf("process %d of %d got %v, want %v", p.index, len(j), got, want)
		}
		return errors.Join(err, p.s.Sync(t.Context()))
	})
}

func (p *process) shards(step int) *checkpoint.Shards {
	return must(p.vars.CaptureShards(p.f.Context(), p.s, step))
}

func TestVariablesShardedOverProcessesAreCapturedSavedAndRestored(t *testing.T) {
	testenv.Slow(t)
	state, dir := jobState(7), t.TempDir()
	state.Tensors["large"] = noiseOf(tensor.Int32, 3, 360_001) // more than one round carries
	want := bytesOf(t, state)
	for i, locals := range [][]int{{1, 1}, {3, 1, 2}, {2}} {
		j := joinJob(t, locals...)
		if i == 0 {
			j.hold(t, state)
		}
		j.all(t, nil, func(p *process) error {
			series := must(checkpoint.OpenSeries(t.Context(), dir, 1))
			defer series.Close()
			if i > 0 {
				p.declare(state)
				err := p.Run(t.Context(), func(ctx context.Context, r *collectives.Rank) error {
					f, err := series.OpenLatest(ctx, r)
					if err != nil {
						return err
					}
					defer f.Close()
					if r.ID() != p.Rank().ID() {
						return nil
					}
					return p.vars.RestoreFile(ctx, p.s, f)
				})
				if err != nil {
					return err
				}
			}
			shards := p.shards(7)
			return p.Run(t.Context(), func(ctx context.Context, r *collectives.Rank) error { return series.SaveShards(ctx, r, shards) })
		})
		j.captures(t, state)
		if got := must(os.ReadFile(filepath.Join(dir, stepName(7)))); !bytes.Equal(got, want) {
			t.Fatalf("%v ranks saved other bytes than Save does", locals)
		}
	}
}

func TestAFailedCaptureFailsEveryProcessAndTheNextWorks(t *testing.T) {
	j, ctx := joinJob(t, 1, 1), t.Context()
	j.hold(t, jobState(1))
	j.all(t, errs.InvalidArgument, func(p *process) error { return failure(p.vars.Capture(ctx, p.s, p.index)) }, "process 1 is at step 1")
	j.all(t, errs.FailedPrecondition, func(p *process) error {
		v := ops.NewShardedVariable(p.s, tensor.Float32, tensor.Shape{1, 2}, 1)
		if p.index == 0 {
			v.Assign(p.s, ops.Const(p.s, noiseOf(tensor.Float32, 1, 1)))
		}
		defer p.s.Sync(ctx)
		return failure(checkpoint.Variables{"v": v}.Capture(ctx, p.s, 0))
	}, `variable "v"`, "never been assigned")
	j.captures(t, jobState(1))

	rows := checkpoint.Variables{"rows": j[0].vars["rows"]}
	is(t, failure(rows.Capture(ctx, j[0].f.S, 0)), errs.InvalidArgument, "must be bound")
	is(t, failure(rows.CaptureShards(ctx, j[0].f.S, 0)), errs.InvalidArgument, "must be bound")
	is(t, rows.RestoreFile(ctx, j[0].f.S, opened(t, &memory{content: bytesOf(t, jobState(1))})), errs.InvalidArgument, "must be bound")
	j.all(t, errs.InvalidArgument, func(p *process) error {
		return failure(checkpoint.Variables{string(rune('a' + p.index)): p.vars["rows"]}.Capture(ctx, p.s, 0))
	}, "name different ones")
}

func TestOneProcessCapturesWhatItHoldsWhole(t *testing.T) {
	p := joinJob(t, 1, 1)[1]
	for _, d := range []ops.Dispatcher{p.f.SP, p.s.On(p.f.P)} { // the second has more replicas than the node has ranks
		m := newModel(d)
		is(t, m.vars.RestoreFile(t.Context(), p.s, opened(t, &memory{content: bytesOf(t, modelState())})), nil)
		same(t, must(m.vars.Capture(t.Context(), p.s, 4)), modelState())
	}
}

// restarting reads nearly all of a content, and then starts again, as a cloud store may.
type restarting struct{ rewritable }

func (r *restarting) Write(ctx context.Context, name string, content io.Reader) error {
	must(io.CopyN(io.Discard, content, content.(interface{ Size() int64 }).Size()-1))
	content.(interface{ Rewind() }).Rewind()
	return r.rewritable.Write(ctx, name, content)
}

func TestAFailedSaveOfShardsLeavesTheOldFileAndTheNextWorks(t *testing.T) {
	j, ctx, file := joinJob(t, 1, 1), t.Context(), tempFile(t)
	save := func(location string, shardsOf func(*process) *checkpoint.Shards) func(*process) error {
		return func(p *process) error { return checkpoint.SaveShards(ctx, p.Rank(), location, shardsOf(p)) }
	}
	atStep := func(step int) func(*process) *checkpoint.Shards {
		return func(p *process) *checkpoint.Shards { return p.shards(step) }
	}
	j.hold(t, jobState(1))
	j.all(t, nil, save(file, atStep(1)))
	j.hold(t, jobState(2))

	for says, shardsOf := range map[string]func(*process) *checkpoint.Shards{
		"rank 1 is at step 1":      func(p *process) *checkpoint.Shards { return p.shards(p.index) },
		"did not come from":        func(p *process) *checkpoint.Shards { return []*checkpoint.Shards{p.shards(2), nil}[p.index] },
		"the shards of process 1,": func(*process) *checkpoint.Shards { return j[0].shards(2) },
		"differ in their names": func(p *process) *checkpoint.Shards {
			return must(checkpoint.Variables{"v": p.vars[[]string{"rows", "columns"}[p.index]]}.CaptureShards(ctx, p.s, 2))
		},
		"hold different values": func(p *process) *checkpoint.Shards {
			v := ops.NewVariable(p.s, tensor.Int32)
			v.Assign(p.s, ops.ReplicaIndex(p.s))
			return must(checkpoint.Variables{"v": v}.CaptureShards(ctx, p.s, 2))
		},
	} {
		j.all(t, errs.InvalidArgument, save(file, shardsOf), says)
	}
	j.all(t, errs.FailedPrecondition, save(mount(new(memory))+"file", atStep(2)), "no Write method")
	j.all(t, errs.Internal, save(mount(new(lazy))+"file", atStep(2)), "still to write")

	store := new(restarting)
	j.all(t, nil, save(mount(store)+"file", func(p *process) *checkpoint.Shards {
		shards := p.shards(2)
		shards.Metadata["from"] = string(rune('0' + p.index))
		return shards
	}))
	want := jobState(2)
	if want.Metadata["from"] = "0"; !bytes.Equal(store.content, bytesOf(t, want)) {
		t.Errorf("got %q", store.content)
	}

	dying := watch(func(string) { j[1].Close() }) + file // once the header is on its way
	failures := j.each(save(dying, atStep(2)))
	is(t, failures[0], collectives.ErrPeerLost)
	if left := filesIn(filepath.Dir(file)); failures[1] == nil || len(left) != 1 {
		t.Errorf("the process that left got the error %v, and the folder has %q", failures[1], left)
	}
	loads(t, file, jobState(1))
}

func TestRanksOpenTheSameStepOrFailTogether(t *testing.T) {
	j, ctx, dir := joinJob(t, 1, 1), t.Context(), t.TempDir()
	opens := func(step int, dirs ...string) func(*process) error {
		return func(p *process) error {
			series := must(checkpoint.OpenSeries(ctx, dirs[p.index%len(dirs)], 0))
			defer series.Close()
			f, err := series.OpenLatest(ctx, p.Rank())
			if err != nil {
				return err
			}
			if f.Step() != step {
				t.Errorf("process %d got step %d, want %d", p.index, f.Step(), step)
			}
			return f.Close()
		}
	}
	root, other := mountFlat(t), t.TempDir()
	j.all(t, errs.NotFound, opens(0, root+dir))
	put(t, dir, stepName(2), flipLast(bytesOf(t, pair(2, 1))))
	j.all(t, errs.InvalidArgument, opens(0, root+dir), "no checkpoint is whole")
	put(t, dir, stepName(1), bytesOf(t, pair(1, 1)))
	j.all(t, nil, opens(1, root+dir))
	j.all(t, errs.FailedPrecondition, opens(0, root+dir, root+other), "rank 1 does not see")
	put(t, other, stepName(1), bytesOf(t, pair(1, 2)))
	j.all(t, errs.FailedPrecondition, opens(0, root+dir, root+other), "rank 1 does not see")
}

func TestRanksWaitForASlowStore(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		engine := must(troupe.New())
		defer engine.Close()
		series := must(checkpoint.OpenSeries(t.Context(), watch(func(string) { time.Sleep(time.Hour) })+dir, 1))
		shards := must(checkpoint.Variables{}.CaptureShards(t.Context(), nil, 3))
		is(t, must(engine.NewGroup(2)).Run(t.Context(), func(ctx context.Context, r *collectives.Rank) error {
			if err := series.SaveShards(ctx, r, shards); err != nil {
				return err
			}
			f, err := series.OpenLatest(ctx, r)
			if err != nil {
				return err
			}
			return f.Close()
		}), nil)
	})
}

func TestAProcessRestoresFromItsShareOfAFile(t *testing.T) {
	j, ctx, foreign := joinJob(t, 1, 2), t.Context(), noisy("I32", 32, 6, 4096)
	state := must(checkpoint.Load(ctx, mount(&memory{content: foreign})+"file"))
	own := bytesOf(t, state)
	var stores [2]*memory
	restore := func(contents ...[]byte) func(*process) error {
		return func(p *process) error {
			stores[p.index] = &memory{content: contents[p.index]}
			defer p.s.Sync(ctx)
			return p.vars.RestoreFile(ctx, p.s, opened(t, stores[p.index]))
		}
	}
	for axis, lengths := range [][]int{{2 * 4096, 4 * 4096}, {6 * 1366, 6 * 2730}} {
		for _, content := range [][]byte{foreign, own} {
			for _, p := range j {
				p.vars = checkpoint.Variables{"w": ops.NewShardedVariable(p.s, tensor.Int32, tensor.Shape{6, 4096}, axis)}
			}
			j.all(t, nil, restore(content, content))
			for i, store := range stores {
				if store.read != 4*lengths[i] {
					t.Errorf("along axis %d, process %d read %d bytes for %d elements", axis, i, store.read, lengths[i])
				}
			}
			j.captures(t, state)
		}
		zeros := bytesOf(t, &checkpoint.Checkpoint{Tensors: tensors{"w": must(tensor.Zeros(tensor.Int32, 6, 4096))}})
		j.all(t, checkpoint.ErrDamaged, restore(zeros, flipLast(zeros)), `"w" does not match its checksum`)
		j.all(t, errs.InvalidArgument, restore(zeros, own), "different files")
		j.all(t, errs.NotFound, restore(zeros, bytesOf(t, pair(1, 1))), `"w"`)
		j.captures(t, state)
	}
}

func TestAFileThatIsDamagedOrDoesNotFitChangesNoVariable(t *testing.T) {
	f := enginetest.New(t)
	m, next := newModel(f.SP), modelState()
	f.OK(m.vars.Restore(t.Context(), f.S, modelState()))
	restore := func(content []byte) error {
		return m.vars.RestoreFile(t.Context(), f.S, opened(t, &memory{content: content}))
	}
	next.Tensors["a/w"] = tensor.Vector([]float32{0, 0})
	is(t, restore(flipLast(bytesOf(t, next))), checkpoint.ErrDamaged, `variable "rows"`)
	next.Tensors["rows"] = tensor.Scalar(int32(0))
	is(t, restore(bytesOf(t, next)), errs.InvalidArgument, `variable "rows"`, "int32[7]")
	delete(next.Tensors, "rows")
	is(t, restore(bytesOf(t, next)), errs.NotFound, `variable "rows"`)
	is(t, m.vars.RestoreFile(t.Context(), f.S, nil), errs.InvalidArgument, "nil")
	is(t, m.vars.RestoreFile(t.Context(), nil, opened(t, &memory{content: bytesOf(t, modelState())})), errs.InvalidArgument, "nil")
	same(t, must(m.vars.Capture(t.Context(), f.S, 4)), modelState())
}

func TestSavingShardsAllocatesFarLessThanTheWhole(t *testing.T) {
	testenv.Slow(t)
	j, file := joinJob(t, 1, 1), tempFile(t)
	piece := must(tensor.Zeros(tensor.Int8, 16, 2<<20))
	for _, p := range j {
		p.vars = checkpoint.Variables{"w": ops.NewShardedVariable(p.s, tensor.Int8, tensor.Shape{16, 4 << 20}, 1)}
		is(t, p.vars["w"].Assign(p.s, ops.Const(p.s, piece)).Wait(t.Context()), nil)
	}
	allocated := storetest.Allocated(func() {
		j.all(t, nil, func(p *process) error { return checkpoint.SaveShards(t.Context(), p.Rank(), file, p.shards(0)) })
	})
	if allocated > 32<<20 {
		t.Errorf("saving 64 MiB allocated %d bytes", allocated)
	}
}
