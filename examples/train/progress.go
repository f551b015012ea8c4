package main

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"
)

// progress prints a line for each epoch and, on a terminal, a bar within it.
type progress struct {
	out              io.Writer
	terminal         bool
	epochs, perEpoch int
	seconds          []float64 // by epoch; one that ran in part is scaled up

	// The part of this epoch that has run without a break.
	began     time.Time
	firstStep int
	loss      float64
	barWidth  int
}

func newProgress(out io.Writer, epochs, perEpoch int) *progress {
	p := &progress{out: out, epochs: epochs, perEpoch: perEpoch}
	if file, ok := out.(*os.File); ok {
		info, err := file.Stat()
		p.terminal = err == nil && info.Mode()&os.ModeCharDevice != 0
	}
	return p
}

func (p *progress) note(format string, args ...any) {
	p.stop()
	fmt.Fprintf(p.out, format+"\n", args...)
}

func (p *progress) start(step int) {
	if step > 0 {
		p.note("resuming at step %d", step)
	}
	p.began, p.firstStep, p.loss = time.Now(), step, 0
}

// stop wipes the bar.
func (p *progress) stop() {
	if p.barWidth > 0 {
		fmt.Fprintf(p.out, "\r%*s\r", p.barWidth, "")
		p.barWidth = 0
	}
}

// reach takes the sum of the losses since the last call.
func (p *progress) reach(step int, loss float64) {
	p.loss += loss
	steps, epoch := float64(step-p.firstStep), (step-1)/p.perEpoch+1
	line := fmt.Sprintf("epoch %d/%d loss %.4f", epoch, p.epochs, p.loss/steps)
	if done := step % p.perEpoch; done == 0 {
		elapsed := time.Since(p.began).Seconds()
		p.seconds = append(p.seconds, elapsed*float64(p.perEpoch)/steps)
		p.note("%s seconds %.3f", line, elapsed)
		p.began, p.firstStep, p.loss = time.Now(), step, 0
	} else if p.terminal {
		const cells = 30
		line += fmt.Sprintf(" [%-*s]", cells, strings.Repeat("=", cells*done/p.perEpoch))
		fmt.Fprintf(p.out, "\r%-*s", p.barWidth, line)
		p.barWidth = max(p.barWidth, len(line))
	}
}

// secondsPerEpoch returns the median, or 0 if nothing was left to train.
func (p *progress) secondsPerEpoch() float64 {
	sorted, n := slices.Sorted(slices.Values(p.seconds)), len(p.seconds)
	if n == 0 {
		return 0
	}
	return (sorted[(n-1)/2] + sorted[n/2]) / 2
}
