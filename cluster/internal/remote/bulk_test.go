package remote

import (
	"errors"
	"net"
	"os"
	"testing"
	"testing/synctest"
	"time"
)

func TestASlowAnswerIsNotTakenForSilence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const limit = time.Second
		near, far := net.Pipe()
		defer near.Close()
		go func() {
			_, _ = readFrame(far)
			stop := watchedConn{far, limit}.keepAlive()
			time.Sleep(100 * limit)
			stop()
			_ = answer(far, nil)
			_, _ = readFrame(far) // and no answer follows
		}()
		request := func(w *writer) { w.uint(downloadRequest) }
		if refusal, broken := ask(watchedConn{near, limit}, request); refusal != nil || broken != nil {
			t.Errorf("a slow answer gave %v and %v", refusal, broken)
		}
		began := time.Now()
		if _, broken := ask(watchedConn{near, limit}, request); !errors.Is(broken, os.ErrDeadlineExceeded) || time.Since(began) != limit {
			t.Errorf("silence gave %v after %v", broken, time.Since(began))
		}
	})
}

// suspended is a connection whose process does not run during its first read.
type suspended struct {
	net.Conn
	woken bool
}

func (c *suspended) Read(p []byte) (int, error) {
	if !c.woken {
		c.woken = true
		time.Sleep(time.Hour)
	}
	return c.Conn.Read(p)
}

func TestASuspensionIsNotTakenForSilence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		defer near.Close()
		go func() { _ = answer(far, nil) }()
		if _, err := readFrame(watchedConn{&suspended{Conn: near}, time.Second}); err != nil {
			t.Error(err)
		}
	})
}
