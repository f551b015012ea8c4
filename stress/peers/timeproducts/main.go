// Timeproducts sets Troupe's matrix products against what the machine can do. Each
// line of its output is a name, and then figures for one core and for all, between tabs.
package main

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/internal/numeric/dense"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

const (
	side       = 4096
	cycleBytes = 1 << 30 // more than any last cache
	turns      = 9
)

var coreCounts = []int{1, runtime.GOMAXPROCS(0)}

func main() {
	log.SetFlags(0)
	if err := run(context.Background()); err != nil {
		log.Fatal("timeproducts: ", err)
	}
}

func run(ctx context.Context) error {
	engine, err := troupe.New(troupe.WithCPUs(1))
	if err != nil {
		return err
	}
	defer engine.Close()
	s := engine.Stream(ctx)
	for _, t := range []tensor.DType{tensor.Float32, tensor.BFloat16, tensor.Int8} {
		if err := rowByMatrices(ctx, s, t); err != nil {
			return err
		}
	}
	return cube(ctx, s)
}

// rowByMatrices prints, for each count of cores, the time to read the weights over the
// time to multiply by them, and the GB/s of that reading.
func rowByMatrices(ctx context.Context, d ops.Dispatcher, t tensor.DType) error {
	row := ops.RandomNormal(d, tensor.Float32, tensor.Shape{1, side}, 0)
	scales := ops.RandomUniform(d, tensor.Float32, tensor.Shape{side}, 0)
	drawn := ops.RandomNormal(d, tensor.Float32, tensor.Shape{side, side}, 1)
	matrices := make([]ops.Handle, cycleBytes/(side*side*t.Size()))
	memory := make([][]byte, len(matrices))
	for i := range matrices {
		matrices[i] = ops.Cast(d, ops.Mul(d, drawn, ops.Scalar(d, float32(i%16+2))), t)
		value, err := matrices[i].Value(ctx)
		if err != nil {
			return err
		}
		memory[i] = (*dense.Tensor)(value).Bytes()
	}
	for layout, opts := range [][]ops.MatMulOption{nil, {ops.TransposeB}} {
		multiply := func() (err error) {
			for i := 0; i < len(matrices) && err == nil; i++ {
				if t == tensor.Int8 {
					err = ops.QuantizedMatMul(d, row, matrices[i], scales, opts...).Wait(ctx)
				} else {
					err = ops.MixedMatMul(d, row, matrices[i], opts...).Wait(ctx)
				}
			}
			return err
		}
		var ratios, rates string
		for _, cores := range coreCounts {
			seconds, err := medians(on(cores, func() error { read(memory, cores); return nil }), on(cores, multiply))
			if err != nil {
				return err
			}
			ratios += fmt.Sprint("\t", seconds[0]/seconds[1])
			rates += fmt.Sprint("\t", cycleBytes/seconds[0]/1e9)
		}
		fmt.Printf("%v, %s%s%s\n", t, []string{"[in out]", "[out in]"}[layout], ratios, rates)
	}
	return nil
}

// read looks at every byte, with the standard library's vector loop.
func read(memory [][]byte, cores int) {
	var readers sync.WaitGroup
	for part := range slices.Chunk(memory, (len(memory)+cores-1)/cores) {
		readers.Go(func() {
			for _, matrix := range part {
				runtime.KeepAlive(bytes.Count(matrix, []byte{1}))
			}
		})
	}
	readers.Wait()
}

// cube prints the GFLOP/s of a product of square matrices.
func cube(ctx context.Context, d ops.Dispatcher) error {
	const n, calls = 1024, 8
	x := ops.RandomNormal(d, tensor.Float32, tensor.Shape{n, n}, 2)
	multiply := func() (err error) {
		for i := 0; i < calls && err == nil; i++ {
			err = ops.MatMul(d, x, x).Wait(ctx)
		}
		return err
	}
	seconds, err := medians(on(coreCounts[0], multiply), on(coreCounts[1], multiply))
	if err == nil {
		const work = 2 * n * n * n * calls / 1e9
		fmt.Printf("cube\t%v\t%v\n", work/seconds[0], work/seconds[1])
	}
	return err
}

// A task returns how long it took.
type task func() (time.Duration, error)

func on(cores int, f func() error) task {
	return func() (time.Duration, error) {
		defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(cores))
		start := time.Now()
		err := f()
		return time.Since(start), err
	}
}

// medians runs the tasks in turn, and returns the seconds of each.
func medians(tasks ...task) (seconds []float64, _ error) {
	runtime.GC()
	times := make([][]time.Duration, len(tasks))
	for range turns {
		for i, run := range tasks {
			took, err := run()
			if err != nil {
				return nil, err
			}
			times[i] = append(times[i], took)
		}
	}
	for _, each := range times {
		slices.Sort(each)
		seconds = append(seconds, each[turns/2].Seconds())
	}
	return seconds, nil
}
