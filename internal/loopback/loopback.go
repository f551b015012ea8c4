// Package loopback picks an address for a server that another process will start.
package loopback

import (
	"fmt"
	"math/rand/v2"
	"net"
)

// The ports lie below those that systems hand out for port 0 and for outgoing
// connections, so that the job's own sockets cannot take one meanwhile.
const (
	firstPort = 10000
	ports     = 20000
	tries     = 100
)

// FreeAddr returns a loopback address on which nothing listens.
func FreeAddr() (string, error) {
	var err error
	for range tries {
		var l net.Listener
		if l, err = net.Listen("tcp", fmt.Sprint("127.0.0.1:", firstPort+rand.IntN(ports))); err == nil {
			return l.Addr().String(), l.Close()
		}
	}
	return "", fmt.Errorf("no free port on loopback: %w", err)
}
