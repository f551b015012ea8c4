package trial

import (
	"crypto/rand"
	"net"
	"runtime"

	"github.com/troupe-engine/troupe/internal/testkit/slowlink"
)

// FreeAddr returns an address on loopback. On Linux its host is random, so that no
// other program is given the address before it is used.
func FreeAddr() string {
	ip := net.IP{127, 0, 0, 1}
	if runtime.GOOS == "linux" {
		rand.Read(ip[1:])
		ip[1] = ip[1]%128 + 1
	}
	l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: ip})
	if err != nil {
		panic(err)
	}
	defer l.Close()
	return l.Addr().String()
}

// Relay returns a relay to an address, which lasts as long as the trial.
func (t *Trial) Relay(link slowlink.Link, to string) *slowlink.Relay {
	r, err := link.Relay(to)
	if err != nil {
		panic(err)
	}
	t.Cleanup(r.Close)
	return r
}
