package trial

import (
	"math/rand/v2"
	"runtime"
	"time"
)

// Dice make the seeded choices of one goroutine.
type Dice struct{ *rand.Rand }

// NewDice returns dice that always fall the same way for a seed.
func NewDice(seed uint64) *Dice {
	return &Dice{rand.New(rand.NewPCG(seed, seed*0x9e3779b97f4a7c15+1))}
}

// Fork returns dice for another goroutine.
func (d *Dice) Fork() *Dice { return NewDice(d.Uint64()) }

// Between returns a number from low to high, both included.
func (d *Dice) Between(low, high int) int { return low + d.IntN(high-low+1) }

// OneIn is true once in n times.
func (d *Dice) OneIn(n int) bool { return d.IntN(n) == 0 }

// Pick returns one of its choices.
func Pick[T any](d *Dice, choices ...T) T { return choices[d.IntN(len(choices))] }

// Dawdle shifts this goroutine against the others: mostly not at all, often by
// a few yields, and now and then by a short sleep.
func (d *Dice) Dawdle() {
	switch roll := d.IntN(32); {
	case roll == 0:
		time.Sleep(time.Duration(d.IntN(200)) * time.Microsecond)
	case roll < 16:
		for range d.Between(1, 8) {
			runtime.Gosched()
		}
	}
}

// Linger dawdles for long enough to land anywhere in a short piece of work.
func (d *Dice) Linger() {
	for range d.IntN(1 << d.IntN(6)) {
		d.Dawdle()
	}
}
