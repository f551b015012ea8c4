package launch

import (
	"bytes"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// patience bounds the wait for output after a process has ended. A child
	// that has left its family can hold the pipe open for ever.
	patience = time.Second
	// holdLimit is how long the start of a line waits for its end, before it is shown as it is.
	holdLimit = 200 * time.Millisecond
)

// A relay copies what a process writes to a screen, in whole lines if they come in time.
type relay struct {
	input, output *os.File
	ended         atomic.Bool
	waited        time.Duration // since ended; time spent on a slow destination does not count
	done          chan struct{}

	mu     sync.Mutex
	source *source
	held   []byte
	timer  *time.Timer // while something is held
}

func newRelay(to *source) (*relay, error) {
	output, input, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	r := &relay{input: input, output: output, source: to, done: make(chan struct{})}
	go r.copy()
	return r, nil
}

func (r *relay) copy() {
	defer close(r.done)
	defer r.output.Close()
	buffer := make([]byte, 16<<10)
	for {
		n, err := r.read(buffer)
		r.take(buffer[:n], err != nil)
		if err != nil {
			r.source.end()
			return
		}
	}
}

func (r *relay) read(p []byte) (int, error) {
	if r.ended.Load() {
		start := time.Now()
		_ = r.output.SetReadDeadline(start.Add(patience - r.waited)) // Windows has none, and lets no child leave
		defer func() { r.waited += time.Since(start) }()
	}
	return r.output.Read(p)
}

func (r *relay) take(text []byte, last bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.held = append(r.held, text...)
	if i := bytes.LastIndexByte(text, '\n'); i >= 0 {
		r.show(len(r.held) - len(text) + i + 1)
	}
	if last || len(r.held) >= maxLine {
		r.show(len(r.held))
	}
	if len(r.held) == 0 || r.timer != nil {
		return
	}
	var timer *time.Timer
	timer = time.AfterFunc(holdLimit, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.timer == timer {
			r.show(len(r.held))
		}
	})
	r.timer = timer
}

// show passes on the first n bytes that are held.
func (r *relay) show(n int) {
	if r.timer != nil {
		r.timer.Stop()
		r.timer = nil
	}
	r.source.write(r.held[:n])
	r.held = r.held[:copy(r.held, r.held[n:])]
}

// finish returns when the rest has been copied.
func (r *relay) finish() {
	r.input.Close()
	_ = r.output.SetReadDeadline(time.Now().Add(patience))
	r.ended.Store(true)
	<-r.done
}
