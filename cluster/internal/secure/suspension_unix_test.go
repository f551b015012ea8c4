//go:build unix

package secure

import (
	"os/exec"
	"sync"
	"testing"

	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

func TestAHandshakeOutlastsTheSuspensionOfBothEnds(t *testing.T) {
	testenv.NotQuick(t)
	l, c := echo(t, shared(secret, false)), shared(secret, false)
	ring := c.keyring()
	c.keyring = sync.OnceValue(func() *keyring { // which the dialler needs once the listener has answered
		if err := exec.Command("sh", "-c", "kill -STOP $PPID; sleep 11; kill -CONT $PPID").Run(); err != nil {
			t.Error(err)
		}
		return ring
	})
	conn, err := c.Dial(t.Context(), l.Addr().String(), Request{Purpose: Bulk, Detail: []byte{7}})
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	var got [1]byte
	if _, err := conn.Read(got[:]); err != nil || got[0] != 7 {
		t.Errorf("read %v: %v", got, err)
	}
}
