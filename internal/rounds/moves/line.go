package moves

// A Line is evenly spaced seats of a job, among them its own. An algorithm that runs
// once between the hosts and once within them sends no byte between hosts twice.
type Line struct {
	Len, Own      int // how many seats, and which of them is the job's
	first, stride int
}

// Lines returns the seats of this job's host, and those that have its place in the
// other hosts, if each holds perHost seats.
func (j *Job) Lines(perHost int) (within, between Line) {
	host, place := j.Seat/perHost, j.Seat%perHost
	return Line{perHost, place, host * perHost, 1}, Line{j.Seats() / perHost, host, place, perHost}
}

// Seat returns the i-th seat of l, counting round from its end to its start and back.
func (l Line) Seat(i int) int { return l.first + (i+l.Len)%l.Len*l.stride }
