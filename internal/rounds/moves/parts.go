package moves

import (
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/numeric/dense"
	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/rounds/round"
)

// UnpackParts gives c a copy of every seat's Src, and its tag.
func UnpackParts(c *round.Call, p Payload) {
	block := elem.Alloc(len(p.Data))
	copy(block, p.Data)
	setParts(c, block, p.Records)
}

// AllocateParts makes room in the call's Got for the Bytes of each seat's record.
// If there is not that much memory it fails the job, and returns false.
func (j *Job) AllocateParts() bool {
	total := 0
	for _, r := range j.Records {
		if total += r.Bytes; total > dense.MaxBytes() {
			j.Fail(errs.New(errs.ResourceExhausted, "the results would pass the %d bytes of memory of this machine or container", dense.MaxBytes()))
			return false
		}
	}
	setParts(j.Call, elem.Alloc(total), j.Records)
	return true
}

// setParts cuts block into c's results, one for each seat.
func setParts(c *round.Call, block []byte, records []Record) {
	c.Got, c.Tags = make([][]byte, len(records)), make([]int, len(records))
	for i, r := range records {
		c.Got[i], c.Tags[i], block = block[:r.Bytes:r.Bytes], r.Tag, block[r.Bytes:]
	}
}

// Partition cuts the whole of a partitioned round into each seat's part. Its
// elements have size bytes.
func Partition(whole []byte, records []Record, size int) [][]byte {
	parts := make([][]byte, len(records))
	for i, r := range records {
		parts[i], whole = whole[:r.Part*size], whole[r.Part*size:]
	}
	return parts
}
