package mesh

import "time"

const (
	// holdLimit is how long a frame waits for another to go with. Under load the end of
	// one request so shares a packet, and a system call, with the start of the next.
	holdLimit = 5 * time.Millisecond
	// maxHeld is the most bytes that wait.
	maxHeld = 2 << 10
)

// hold is send for a frame that nobody is likely to wait for.
func (l *link) hold(frame []byte) {
	l.mu.Lock()
	if l.state != connected || len(l.held)+len(frame) > maxHeld {
		l.mu.Unlock()
		l.send(frame, nil)
		return
	}
	defer l.mu.Unlock()
	switch {
	case len(l.held) > 0:
	case l.holdTimer == nil:
		l.holdTimer = time.AfterFunc(holdLimit, l.sendHeld)
	default:
		l.holdTimer.Reset(holdLimit)
	}
	l.held = append(l.held, frame...)
}

// withHeld returns the held frames, which are no longer held, and then head. It needs the lock.
func (l *link) withHeld(head []byte) []byte {
	if len(l.held) == 0 {
		return head
	}
	l.holdTimer.Stop()
	head = append(l.held, head...)
	l.held = head[:0:min(cap(head), 2*maxHeld)]
	return head
}

func (l *link) sendHeld() {
	l.mu.Lock()
	some := len(l.held) > 0
	l.mu.Unlock()
	if some {
		l.send(nil, nil)
	}
}
