// Llama runs a Hugging Face folder of the Llama architecture, with its weights divided among replicas.
//
//	go run ./examples/llama -model DIR -prompt "Once upon a time" -tokens 100
//	go run ./examples/llama -model DIR -listen :8080
//
// Under a launcher such as troupe run, the weights are divided among the processes. If one
// other than the first dies, the rest divide them again and go on. See docs/llama.md.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"runtime/debug"
	"sync"
	"syscall"
	"time"
)

func main() {
	set, err := parse(os.Args[1:], os.Stderr)
	if errors.Is(err, flag.ErrHelp) {
		return
	} else if err != nil {
		os.Exit(2)
	}
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(5) // the heap is mostly weights, and by default garbage would grow to their size
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err = run(ctx, os.Stdout, os.Stderr, set)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "llama:", err)
		os.Exit(1)
	}
}

// grace is how long the processes have to end together, once one has been told to stop.
const grace = 6 * time.Second

func run(ctx context.Context, out, notes io.Writer, set settings) error {
	c, err := readConfig(set.model)
	if err != nil {
		return err
	}
	w := &worker{settings: set, config: c}
	working, stopWork := context.WithCancelCause(context.WithoutCancel(ctx))
	defer stopWork(nil)
	told, delay := ctx, time.Duration(0)
	if set.job != nil {
		delay = grace
	}
	defer context.AfterFunc(told, func() { time.AfterFunc(delay, func() { stopWork(context.Cause(told)) }) })()
	if set.job != nil && set.job.Rank > 0 {
		if err := w.run(working); ctx.Err() == nil {
			return err
		}
		return nil
	}

	w.batcher = newBatcher()
	task, err := (&front{settings: set, config: c, batcher: w.batcher, out: out}).prepare()
	if err != nil {
		return err
	}
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	var started bool
	var running sync.WaitGroup
	w.ready = func(replicas int) {
		if started {
			fmt.Fprintf(notes, "llama: going on with %d replicas\n", replicas)
			return
		}
		started = true
		running.Go(func() {
			defer close(w.batcher.closed)
			err = task(ctx)
		})
	}
	workErr := w.run(working)
	stopped := ctx.Err() != nil
	abort(workErr)
	if running.Wait(); !started || err == nil && !stopped {
		return workErr
	}
	return err
}

// prepare checks what it can before the model is loaded, and returns what to do then.
func (f *front) prepare() (task func(context.Context) error, err error) {
	if f.ids == nil && !f.bench {
		if f.codec, err = loadCodec(f.model, f.config); errors.Is(err, fs.ErrNotExist) && f.listen == "" {
			return nil, fmt.Errorf("%w; -ids needs no tokenizer", err)
		} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	var r request
	switch {
	case f.listen != "":
		return f.serve, nil
	case f.bench:
		r, err = f.benchRequest()
		return func(ctx context.Context) error { return f.measure(ctx, r) }, err
	}
	r, err = f.request()
	return func(ctx context.Context) error { return f.generate(ctx, r) }, err
}
