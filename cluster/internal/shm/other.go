//go:build !linux

package shm

import (
	"errors"
)

// Host returns 0, since only Linux has the memory that this package needs.
func Host() uint64 { return 0 }

// NewSegment always fails here.
func NewSegment(int) (*Segment, error) { return nil, errors.ErrUnsupported }

// Close does nothing here.
func (*Segment) Close() {}

func (p *pairing) run(Offer, bool) *Peer {
	p.agree(errors.ErrUnsupported)
	return nil
}

func sendByte(uintptr) {}
