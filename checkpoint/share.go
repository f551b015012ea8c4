package checkpoint

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"io"
	"slices"

	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/errs"
)

const shareKey = "troupe.checkpoint.Share"

// Share gives every rank the same checkpoint: the one with the highest step that
// any of them brings, and of those the lowest rank's. Every rank calls it, and
// one that has no state brings nil. If all do, the error is troupe.ErrNotFound.
//
// Call it after a regroup, when newcomers have nothing and survivors can be a
// step apart. A rank that holds the result already gets c itself back, and if
// all do, no tensor moves. Share never changes c, and returns it with an error,
// so "state, err = Share(ctx, r, state)" keeps the state for another try.
func Share(ctx context.Context, r *collectives.Rank, c *Checkpoint) (shared *Checkpoint, err error) {
	err = apart(ctx, r, shareKey, func(own *collectives.Rank) (err error) {
		shared, err = share(ctx, own, c)
		return err
	})
	if err != nil {
		return c, fmt.Errorf("sharing a checkpoint: %w", err)
	}
	return shared, nil
}

var errNothingToShare = agreed{errs.New(errs.NotFound, "no rank has one")}

// The fields of what a rank says about its checkpoint.
const (
	offerStep = iota // or -1
	offerSize
	offerDigest // of the header, which has the tensors' checksums
	offerFields
)

func share(ctx context.Context, r *collectives.Rank, c *Checkpoint) (*Checkpoint, error) {
	mine := [offerFields]int64{offerStep: -1}
	var file *encoding
	if c != nil {
		var err error
		if file, err = encode(ctx, c); err != nil {
			return nil, err
		}
		digest := sha256.Sum256(file.head)
		mine = [...]int64{int64(c.Step), file.size, int64(binary.LittleEndian.Uint64(digest[:]))}
	}
	all := make([]int64, offerFields*r.Size())
	if err := collectives.AllGatherInto(ctx, r, all, mine[:]); err != nil {
		return nil, err
	}
	offers := slices.Collect(slices.Chunk(all, offerFields))
	root := 0
	for rank, offer := range offers {
		if offer[offerStep] > offers[root][offerStep] {
			root = rank
		}
	}
	differs := func(offer []int64) bool { return !slices.Equal(offer, offers[root]) }
	switch {
	case offers[root][offerStep] < 0:
		return nil, errNothingToShare
	case !slices.ContainsFunc(offers, differs):
		return c, nil
	}

	b := &broadcast{rank: r, root: root, size: offers[root][offerSize]}
	if r.ID() == root {
		b.source = file
	}
	var err error
	if differs(mine[:]) {
		c, err = decode(ctx, b)
	}
	for err == nil && b.sent < b.size {
		err = b.next(ctx)
	}
	if err != nil {
		return nil, err
	}
	return c, collectives.Barrier(ctx, r) // so that a bad copy fails the sender too
}

// A broadcast carries a file from the root, a chunk at a time. It is an Object
// for a reader that goes through it in order.
type broadcast struct {
	rank       *collectives.Rank
	root       int
	source     io.Reader // on the root
	size, sent int64

	buffer, unread []byte
}

func (b *broadcast) next(ctx context.Context) error {
	if b.buffer == nil {
		b.buffer = make([]byte, min(b.size, chunk))
	}
	b.unread = b.buffer[:min(b.size-b.sent, chunk)]
	b.sent += int64(len(b.unread))
	if b.source != nil {
		if _, err := io.ReadFull(b.source, b.unread); err != nil {
			return err
		}
	}
	return collectives.Broadcast(ctx, b.rank, b.unread, b.root)
}

func (b *broadcast) ReadAt(ctx context.Context, p []byte, _ int64) (n int, err error) {
	for n < len(p) {
		if len(b.unread) == 0 {
			if err := b.next(ctx); err != nil {
				return n, err
			}
		}
		copied := copy(p[n:], b.unread)
		n, b.unread = n+copied, b.unread[copied:]
	}
	return n, nil
}

func (b *broadcast) Size() int64  { return b.size }
func (b *broadcast) Close() error { return nil }
