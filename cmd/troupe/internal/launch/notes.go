package launch

import (
	"fmt"
	"time"
)

// maxNotes is how many notes can wait for standard error. More are dropped.
const maxNotes = 4096

// notes are the launcher's own lines. They have a goroutine, so that signals
// are still handled while nobody reads the output.
type notes struct {
	queue chan string
	done  chan struct{}
}

func startNotes(to *source) *notes {
	n := &notes{make(chan string, maxNotes), make(chan struct{})}
	go func() {
		defer close(n.done)
		for line := range n.queue {
			to.write([]byte(line))
		}
	}()
	return n
}

func (n *notes) note(format string, args ...any) {
	select {
	case n.queue <- fmt.Sprintf(format+"\n", args...):
	default:
	}
}

func (n *notes) finish() {
	close(n.queue)
	select {
	case <-n.done:
	case <-time.After(patience):
	}
}
