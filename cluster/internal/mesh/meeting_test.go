package mesh

import (
	"context"
	"testing"
	"time"

	"github.com/troupe-engine/troupe/cluster/internal/channel"
	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/rounds/board"
	"github.com/troupe-engine/troupe/internal/rounds/moves"
	"github.com/troupe-engine/troupe/internal/testkit/ranktest"
)

// The gap is a few instructions wide, so no run under load is sure to hit it.
func TestARankDoesNotSleepForASeatThatPostedAfterItLooked(t *testing.T) {
	const serial, slotBytes = 1, 64
	meetings := []*board.Meeting{board.NewMeeting(0, 2), board.NewMeeting(1, 2)}
	for rank := range meetings {
		memory := board.Memory{Bytes: elem.Alloc(board.Bytes(1, slotBytes)), SlotBytes: slotBytes}
		number := new(board.Pool).Take(memory, serial, func(int) bool { return false })
		for _, m := range meetings {
			m.Add(rank, serial, memory, number)
		}
	}
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	j := newJob(t, channel.Kinds()[0], []int{2}, ranktest.Options{})
	mv := &mover{mesh: j.meshes[0], ctx: ctx, box: new(inbox), job: &moves.Job{Boards: meetings[0], Ranks: []int{0, 1}}}
	wake := func(seat int) { t.Errorf("seat %d was woken, though it had not asked", seat) }

	meetings[0].Post(wake)
	seat := meetings[0].Awaited()
	meetings[1].Post(wake)
	if err := mv.sleepFor(seat); err != nil || ctx.Err() != nil {
		t.Errorf("got %v, and it slept until its deadline: %v", err, ctx.Err() != nil)
	}
}
