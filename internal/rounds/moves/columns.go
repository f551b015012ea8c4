package moves

// RunPass is the stages of any collective in which every Src and Dst has Len
// elements, and element i of the results depends only on element i of the inputs.
// Each seat gets one piece of every Src, runs pass on the pieces in place, and
// sends the results back. So the bits are those of one process.
func (j *Job) RunPass(pass func(p *Pass, lo, hi int)) {
	c, n, size := j.Call, j.Seats(), j.Call.Elem.Size()
	p := &Pass{Elem: c.Elem, Op: c.Op, Root: c.Root}
	for at, segment := 0, j.Segment(); at < len(c.Src); at += segment {
		elements := min(len(c.Src)-at, segment) / size
		piece := func(b []byte, seat int) []byte {
			each := (elements + n - 1) / n
			return b[at+min(each*seat, elements)*size : at+min(each*(seat+1), elements)*size]
		}
		columns := j.Columns(len(piece(c.Src, j.Seat)))
		copy(columns[j.Seat], piece(c.Src, j.Seat))
		for seat := range j.Others {
			j.Send(seat, piece(c.Src, seat))
			j.Receive(seat, columns[seat])
		}
		if !j.Flush() {
			return
		}
		p.Srcs, p.Dsts = columns, columns
		pass(p, 0, len(columns[0])/size)
		copy(piece(c.Dst, j.Seat), columns[j.Seat])
		for seat := range j.Others {
			j.Send(seat, columns[seat])
			j.Receive(seat, piece(c.Dst, seat))
		}
		j.Flush()
	}
}

// Columns returns Scratch cut into one piece of the given length for each seat.
func (j *Job) Columns(bytes int) [][]byte {
	block := j.Scratch(bytes * j.Seats())
	columns := make([][]byte, j.Seats())
	for i := range columns {
		columns[i] = block[i*bytes:][:bytes]
	}
	return columns
}
