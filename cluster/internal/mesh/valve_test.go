package mesh

import (
	"io"
	"net"
	"sync"
)

// relay returns a socket that stands for c. What arrives on c is written to
// filter's result, whose argument passes it on.
func (j *job) relay(c net.Conn, filter func(io.Writer) io.Writer) net.Conn {
	near, far, err := j.socketPair()
	if err != nil {
		panic(err)
	}
	pass := func(to io.Writer, from net.Conn) {
		_, _ = io.Copy(to, from)
		c.Close()
		far.Close()
	}
	go pass(filter(far), c)
	go pass(c, far)
	return near
}

// A valve is a writer that stops, once, after a number of bytes.
type valve struct {
	to              io.Writer
	left            int
	reached, resume chan struct{}
	open            func()
}

func (v *valve) Write(p []byte) (int, error) {
	before := 0
	if v.left >= 0 && len(p) > v.left {
		before, _ = v.to.Write(p[:v.left])
		close(v.reached)
		<-v.resume
	}
	v.left -= len(p)
	n, err := v.to.Write(p[before:])
	return before + n, err
}

// stallAfter holds back what a process is sent after so many bytes, on its first connection.
func (j *job) stallAfter(process, bytes int) *valve {
	v := &valve{left: bytes, reached: make(chan struct{}), resume: make(chan struct{})}
	v.open = sync.OnceFunc(func() { close(v.resume) })
	j.filter(process, func(to io.Writer) io.Writer { v.to = to; return v })
	return v
}

// filter relays the first connection of a process.
func (j *job) filter(process int, filter func(io.Writer) io.Writer) {
	var once sync.Once
	earlier := j.wrap
	j.wrap = func(self, peer int, c net.Conn) net.Conn {
		if c = earlier(self, peer, c); self == process {
			once.Do(func() { c = j.relay(c, filter) })
		}
		return c
	}
}
