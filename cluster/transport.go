package cluster

import (
	"github.com/troupe-engine/troupe/cluster/internal/shm"
	"github.com/troupe-engine/troupe/internal/errs"
)

// A Transport says what carries the rounds between this process and others.
// Processes need not agree on it: two share memory only if both allow it.
type Transport string

const (
	// TransportAuto shares memory with the processes of the same Linux host and network
	// namespace, and uses TCP wherever that cannot work. The empty Transport means the same.
	// Shared memory is given only to authenticated peers, and is not encrypted.
	TransportAuto Transport = "auto"
	// TransportTCP uses TCP alone.
	TransportTCP Transport = "tcp"
)

func (t Transport) check() error {
	if t != "" && t != TransportAuto && t != TransportTCP {
		return errs.Invalid("the transport must be %q or %q, not %q", TransportAuto, TransportTCP, t)
	}
	return nil
}

// host returns the number by which processes find that they can share memory, or 0.
func (t Transport) host() uint64 {
	if t == TransportTCP {
		return 0
	}
	return shm.Host()
}
