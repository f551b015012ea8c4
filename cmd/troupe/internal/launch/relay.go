package launch

import (
	"bufio"
	"bytes"
	"io"
	"os"
	"sync/atomic"
	"time"
)

const (
	// maxLine is the length at which a line is broken.
	maxLine = 64 << 10
	// patience bounds the wait for output after a process has ended. A child
	// that has left its family can hold the pipe open for ever.
	patience = time.Second
)

// A relay copies what a process writes, a whole line at a time, behind a prefix.
type relay struct {
	input, output *os.File
	ended         atomic.Bool
	waited        time.Duration // since ended; time spent on a slow destination does not count
	done          chan struct{}
}

func newRelay(to io.Writer, prefix string) (*relay, error) {
	output, input, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	r := &relay{input: input, output: output, done: make(chan struct{})}
	go func() {
		defer close(r.done)
		defer output.Close()
		copyLines(to, r, prefix)
	}()
	return r, nil
}

func (r *relay) Read(p []byte) (int, error) {
	if r.ended.Load() {
		start := time.Now()
		_ = r.output.SetReadDeadline(start.Add(patience - r.waited)) // Windows has none, and lets no child leave
		defer func() { r.waited += time.Since(start) }()
	}
	return r.output.Read(p)
}

// finish returns when the rest has been copied.
func (r *relay) finish() {
	r.input.Close()
	_ = r.output.SetReadDeadline(time.Now().Add(patience))
	r.ended.Store(true)
	<-r.done
}

func copyLines(to io.Writer, from io.Reader, prefix string) {
	lines := bufio.NewReaderSize(from, maxLine)
	out := []byte(prefix)
	for {
		line, err := lines.ReadSlice('\n')
		if len(line) > 0 {
			out = append(append(out[:len(prefix)], bytes.TrimSuffix(line, []byte{'\n'})...), '\n')
			_, _ = to.Write(out) // a full log disk must not block the job
		}
		if err != nil && err != bufio.ErrBufferFull {
			return
		}
	}
}
