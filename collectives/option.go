package collectives

import (
	"time"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/rounds/round"
)

// An Option changes one call. The zero Option changes nothing.
type Option struct {
	_ [0]func() // not comparable, so that any field can be added

	kind   optionKind
	key    string
	number int64
	quorum quorum
}

type optionKind uint8

const (
	keyOption optionKind = iota + 1
	stepOption
	atomicOption
	quorumOption
)

// quorum is the part of the Quorum option that the ranks need not agree on.
type quorum struct {
	cutoff       time.Duration
	contributors *[]int
}

const maxKeyBytes = 1024

// Key names the series of rounds that a call belongs to, so that ranks may
// make unrelated calls in different orders, or at once. A key has at most 1,024
// bytes, and those that start with "troupe." are for Troupe's own packages.
func Key(key string) Option { return Option{kind: keyOption, key: key} }

// Step makes the ranks agree on n as they must on the length, so that ranks
// that have drifted apart get ErrMismatch and not a wrong sum.
func Step(n int) Option { return Option{kind: stepOption, number: int64(n)} }

// Atomic makes a round succeed on every rank or on none, and leave dst untouched
// if it fails. In one process every round is so. Across processes it costs one
// copy and one [Agree]. All ranks must pass it, and it excludes [Quorum].
func Atomic() Option { return Option{kind: atomicOption} }

// Quorum lets [Reduce], [ReduceValue] or [Gather] finish with k ranks, the root
// among them. The round waits for everyone until cutoff has passed since the
// root's call, and from then on only until k have come. All ranks pass the same
// k, and only the root's cutoff counts.
//
// A rank that is late, cancels or has left is left out, and its call returns
// ErrLeftOut. The round fails only if that is the root, or leaves fewer than k.
// On success the root's *contributors, unless nil, is set to the ranks that
// took part, ascending. Mean divides by their number.
//
// Every other collective still waits for all ranks, so a Broadcast between quorum
// rounds holds the root to the slowest rank's pace. [Open] does not.
func Quorum(k int, cutoff time.Duration, contributors *[]int) Option {
	return Option{kind: quorumOption, number: int64(k), quorum: quorum{cutoff, contributors}}
}

func (c *call) apply(opts []Option, size int) {
	for i := range opts {
		switch o := &opts[i]; o.kind {
		case keyOption:
			c.Key = o.key
		case stepOption:
			c.Stepped, c.Step = true, o.number
		case atomicOption:
			c.Atomic = true
		case quorumOption:
			c.applyQuorum(int(o.number), o.quorum, size)
		}
	}
	if c.Atomic && c.Quorum > 0 {
		c.refuse(errs.Invalid("a round cannot have both Atomic and Quorum"))
	}
}

func (c *call) applyQuorum(k int, q quorum, size int) {
	switch {
	case c.Kind == round.Skip: // an abort may be given the options of the call it stands for
	case !c.Kind.AllowsQuorum():
		c.refuse(errs.Invalid("Quorum is for Reduce, ReduceValue and Gather, not for %v", c.Kind))
	case k < 1 || k > size:
		c.refuse(errs.Invalid("a quorum of %d is not between 1 and the %d ranks", k, size))
	default:
		c.Quorum, c.quorum = k, q
	}
}
