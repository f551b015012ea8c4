package checkpoint

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"time"

	"github.com/troupe-engine/troupe/collectives"
)

// apart gives f rounds of its own, in which a rank that gives up fails the others at once.
func apart(ctx context.Context, r *collectives.Rank, key string, f func(own *collectives.Rank) error) error {
	own, err := collectives.Split(ctx, r, 0, r.ID(), collectives.Key(key))
	if err != nil {
		return err
	}
	err = f(own)
	if _, known := err.(agreed); known {
		own.Leave(nil)
	} else {
		own.Leave(err)
	}
	return err
}

// An agreed error is one that every rank finds out by itself.
type agreed struct{ error }

func (a agreed) Unwrap() error { return a.error }

// patient is for a round with ranks that may be busy with a store for longer than a
// round's time limit. A deadline takes the place of that limit.
func patient(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, 365*24*time.Hour)
}

// awaitFirst receives a broadcast of rank 0.
func awaitFirst(ctx context.Context, r *collectives.Rank, words []int64) error {
	ctx, cancel := patient(ctx)
	defer cancel()
	return collectives.Broadcast(ctx, r, words, 0)
}

// digest stands for some values where ranks compare them.
func digest(values ...any) int64 {
	sum := sha256.Sum256(fmt.Appendf(nil, "%#v", values))
	return int64(binary.LittleEndian.Uint64(sum[:]))
}
