package procs

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"time"
)

// A process is a child, as the parent sees it. The job's goroutine owns the
// fields from state on.
type process struct {
	briefing
	cmd    *exec.Cmd
	stderr bytes.Buffer
	dumps  chan report

	mu     sync.Mutex
	orders io.WriteCloser

	state            state
	generation, size int // of its latest play
	rank, plays      int
	isOut            bool
}

type state uint8

const (
	running state = iota
	frozen
	dismissed // told to close
	killed
	exited
)

// An event is a report, or else the process's end.
type event struct {
	from *process
	report
	exited bool
	err    error
}

// start has the process killed if the trial fails or is abandoned.
func (j *job) start(b briefing) *process {
	p := &process{briefing: b, dumps: make(chan report, 1)}
	p.cmd = exec.CommandContext(j.Context(), must(os.Executable()), ChildCommand)
	p.cmd.Stderr, p.orders = &p.stderr, must(p.cmd.StdinPipe())
	reports := json.NewDecoder(must(p.cmd.StdoutPipe()))
	if err := p.cmd.Start(); err != nil {
		panic(err)
	}
	p.send(b)
	j.processes = append(j.processes, p)
	j.Watch(p.describe)
	j.Go(func() {
		for e := (event{from: p}); reports.Decode(&e.report) == nil; e.report = (report{}) {
			if e.Kind == dumped {
				p.dumps <- e.report
			} else {
				j.post(e)
			}
		}
		j.post(event{from: p, exited: true, err: p.cmd.Wait()})
	})
	return p
}

func (p *process) send(line any) {
	p.mu.Lock()
	defer p.mu.Unlock()
	_ = json.NewEncoder(p.orders).Encode(line) // if it has died, its exit will say so
}

func (p *process) String() string {
	return fmt.Sprintf("process %d (pid %d)", p.Config.Rank, p.cmd.Process.Pid)
}

func (p *process) describe() (waits, goroutines string) {
	p.mu.Lock()
	err := json.NewEncoder(p.orders).Encode(dump)
	p.mu.Unlock()
	if err != nil { // it has ended, or been told to
		return "", ""
	}
	select {
	case r := <-p.dumps:
		return fmt.Sprintf("%v:\n%s", p, r.Text), fmt.Sprintf("%v: %s", p, r.Goroutines)
	case <-time.After(5 * time.Second):
		return fmt.Sprintf("%v does not answer\n", p), ""
	}
}

func (p *process) dismiss() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.state = dismissed
	p.orders.Close()
}

func (p *process) kill() {
	p.state = killed
	_ = p.cmd.Process.Kill() // it fails only if the process has ended
}

// must is for setting up. The trial reports the panic as its failure.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
