package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
)

// A timer is a running program that answers each line with a time.
type timer struct {
	cmd     *exec.Cmd
	lines   io.WriteCloser
	answers *bufio.Reader
}

func startTimer(ctx context.Context, env []string, command ...string) (*timer, error) {
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Env, cmd.Stderr = append(os.Environ(), env...), os.Stderr
	lines, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	answers, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	return &timer{cmd, lines, bufio.NewReader(answers)}, cmd.Start()
}

func (t *timer) time(line string) (micros float64, err error) {
	if _, err = fmt.Fprintln(t.lines, line); err == nil {
		_, err = fmt.Fscanln(t.answers, &micros)
	}
	if err != nil {
		return 0, fmt.Errorf("%s gave no time for %q: %w", t.cmd.Args[len(t.cmd.Args)-1], line, err)
	}
	return micros, nil
}

func (t *timer) stop() {
	t.lines.Close()
	t.cmd.Wait() // a failure has shown as a missing time
}
