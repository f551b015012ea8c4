package moves

import "github.com/troupe-engine/troupe/internal/numeric/elem"

// Meet shows the other seats what this one has put in j.Boards.Next, and waits until
// they have shown theirs. Every seat must call it equally often. It reports whether
// all has gone well so far; if not, leave the boards alone.
func (j *Job) Meet() bool {
	if j.err == nil {
		j.Boards.Post(j.pipes.Wake)
		j.err = j.pipes.Await(min(max(len(j.Call.Src), len(j.Call.Dst)), j.Boards.SlotBytes()*j.Seats()))
	}
	return j.err == nil
}

// ShareBytes returns the most of a slot that each seat can have. It is whole elements
// of any type.
func (j *Job) ShareBytes() int {
	share := j.Boards.SlotBytes() / j.Seats()
	if share < Alignment {
		return share &^ 7
	}
	return share &^ (Alignment - 1)
}

// Window returns n bytes of b from at on, or as many as there are.
func Window(b []byte, at, n int) []byte { return b[min(at, len(b)):min(at+n, len(b))] }

// GatherShared gives every seat a copy of every Src, in parts, which is by seat.
func (j *Job) GatherShared(parts [][]byte) {
	longest, n := 0, j.Boards.SlotBytes()
	for _, part := range parts {
		longest = max(longest, len(part))
	}
	for at := 0; at < longest; at += n {
		own := Window(j.Call.Src, at, n)
		copy(j.Boards.Next(), own)
		elem.Copy(Window(parts[j.Seat], at, n), own)
		if !j.Meet() {
			return
		}
		for seat := range j.Others {
			copy(Window(parts[seat], at, n), j.Boards.Shown(seat))
		}
	}
}
