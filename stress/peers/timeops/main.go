//go:build unix

// Timeops times Troupe's ops on one thread, as ../time_ops.py does PyTorch's.
//
// It answers each line of its input with the microseconds of CPU time for one call,
// issued and waited for, garbage collection included. A line is an op and its inputs:
//
//	sum:0,2 float32:64x8x64
//	gather:0 bfloat16:100x32 int64:500:100
//
// Axes or a type follow the op's name. An input has a type and a shape. Its elements
// are normal, or uniform from 0 to a limit if one follows.
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

const batchTime = 20 * time.Millisecond

func main() {
	log.SetFlags(0)
	runtime.GOMAXPROCS(1)
	if err := serve(context.Background()); err != nil {
		log.Fatal("timeops: ", err)
	}
}

func serve(ctx context.Context) error {
	engine, err := troupe.New(troupe.WithCPUs(1))
	if err != nil {
		return err
	}
	defer engine.Close()
	lines := bufio.NewScanner(os.Stdin)
	for lines.Scan() {
		micros, err := measure(ctx, engine.Stream(ctx), strings.Fields(lines.Text()))
		if err != nil {
			return fmt.Errorf("%q: %w", lines.Text(), err)
		}
		fmt.Println(micros)
	}
	return lines.Err()
}

// measure returns the time for one call in the middle of three batches.
func measure(ctx context.Context, d ops.Dispatcher, words []string) (float64, error) {
	if len(words) < 2 {
		return 0, errors.New("a line needs an op and an input")
	}
	var inputs []ops.Handle
	for seed, word := range words[1:] {
		inputs = append(inputs, draw(d, word, uint64(seed)))
	}
	call, err := bind(d, words[0], inputs)
	if err == nil {
		err = call().Wait(ctx)
	}
	runtime.GC()
	var times []float64
	for calls := 1; len(times) < 3 && err == nil; {
		start := cpuTime()
		for i := 0; i < calls && err == nil; i++ {
			err = call().Wait(ctx)
		}
		if spent := cpuTime() - start; spent >= batchTime || len(times) > 0 {
			times = append(times, spent.Seconds()*1e6/float64(calls))
		} else {
			calls *= 2
		}
	}
	if err != nil {
		return 0, err
	}
	slices.Sort(times)
	return times[1], nil
}

func cpuTime() time.Duration {
	var self syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &self); err != nil {
		panic(err)
	}
	return time.Duration(self.Utime.Nano() + self.Stime.Nano())
}

func draw(d ops.Dispatcher, input string, seed uint64) ops.Handle {
	name, rest, _ := strings.Cut(input, ":")
	lengths, limit, uniform := strings.Cut(rest, ":")
	t, err := typeNamed(name)
	if err != nil {
		return ops.Fail(d, err)
	}
	shape, err := integers(lengths, 'x')
	if err != nil {
		return ops.Fail(d, err)
	}
	if !uniform {
		return ops.Cast(d, ops.RandomNormal(d, tensor.Float32, shape, seed), t)
	}
	scale, err := strconv.ParseFloat(limit, 32)
	if err != nil {
		return ops.Fail(d, err)
	}
	x := ops.Mul(d, ops.RandomUniform(d, tensor.Float32, shape, seed), ops.Scalar(d, float32(scale)))
	if t == tensor.Bool {
		x = ops.Floor(d, x)
	}
	return ops.Cast(d, x, t)
}

func typeNamed(name string) (tensor.DType, error) {
	for t := tensor.Bool; t <= tensor.Float64; t++ {
		if t.String() == name {
			return t, nil
		}
	}
	return 0, fmt.Errorf("no type is named %q", name)
}

func integers(list string, separator rune) (all []int, err error) {
	for word := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == separator }) {
		n, err := strconv.Atoi(word)
		if err != nil {
			return nil, err
		}
		all = append(all, n)
	}
	return all, nil
}
