package checkpoint

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/tensor"
)

// A safetensors file is the length of its header in 8 little-endian bytes, the
// header as JSON, and the tensors' elements with nothing between or after them.
const (
	lengthBytes = 8
	maxHeader   = 100_000_000 // the format's own limit
	metadataKey = "__metadata__"
)

// What Troupe adds, all in the metadata. docs/checkpoints.md defines it.
const (
	reserved     = "troupe."
	versionKey   = reserved + "version"
	stepKey      = reserved + "step"
	tensorSumKey = reserved + "crc32c"
	headerSumKey = reserved + "checksum"

	version = "1"
)

// chunk is how many bytes are handled between two looks at the context.
const chunk = 4 << 20

var typeNames = map[tensor.DType]string{
	tensor.Bool: "BOOL",
	tensor.Int8: "I8", tensor.Int16: "I16", tensor.Int32: "I32", tensor.Int64: "I64",
	tensor.Uint8: "U8", tensor.Uint16: "U16", tensor.Uint32: "U32", tensor.Uint64: "U64",
	tensor.Float16: "F16", tensor.BFloat16: "BF16", tensor.Float32: "F32", tensor.Float64: "F64",
}

var namedTypes = func() map[string]tensor.DType {
	types := map[string]tensor.DType{}
	for t, name := range typeNames {
		types[name] = t
	}
	return types
}()

// typeNamed returns 0 for a type that we lack.
func typeNamed(name string) tensor.DType { return namedTypes[name] }

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	bigEndian  = binary.NativeEndian.Uint16([]byte{0, 1}) == 1
)

// An entry describes one tensor.
type entry struct {
	DType   string   `json:"dtype"`
	Shape   []int    `json:"shape"`
	Offsets [2]int64 `json:"data_offsets"` // from the end of the header

	name string
	sum  uint32
}

// size counts e's bytes in the file.
func (e *entry) size() int64 { return e.Offsets[1] - e.Offsets[0] }

// A header describes a file.
type header struct {
	entries  []entry // sorted by name
	metadata map[string]string
	step     int
	sealed   bool  // Troupe wrote it, so the entries have sums
	start    int64 // of the elements
}

// checksum covers all that h says, but not how its JSON was laid out. So a
// tool may write a file anew, as long as it keeps the tensors and metadata.
func (h *header) checksum() string {
	var sum uint32
	add := func(fields ...string) {
		for _, field := range fields {
			sum = crc32.Update(sum, castagnoli, fmt.Appendf(nil, "%d:%s", len(field), field))
		}
	}
	for _, e := range h.entries {
		add(e.name, e.DType, fmt.Sprint(e.Shape))
	}
	for _, key := range slices.Sorted(maps.Keys(h.metadata)) {
		if key != headerSumKey {
			add(key, h.metadata[key])
		}
	}
	return fmt.Sprintf("%08x", sum)
}

// seal puts the version, the step and the checksums into the metadata.
func (h *header) seal() {
	var sums []byte
	for _, e := range h.entries {
		sums = binary.BigEndian.AppendUint32(sums, e.sum)
	}
	h.metadata[versionKey] = version
	h.metadata[stepKey] = strconv.Itoa(h.step)
	h.metadata[tensorSumKey] = hex.EncodeToString(sums)
	h.metadata[headerSumKey] = h.checksum()
}

// unseal checks what seal added and takes it out. Other tools add nothing.
func (h *header) unseal() error {
	own := maps.Clone(h.metadata)
	maps.DeleteFunc(own, func(key, _ string) bool { return strings.HasPrefix(key, reserved) })
	if len(own) == len(h.metadata) {
		return nil
	}
	// A file that checks out as our version is ours, with a damaged version.
	claimed := h.metadata[versionKey]
	h.metadata[versionKey] = version
	intact := h.checksum() == h.metadata[headerSumKey]
	if _, err := strconv.ParseUint(claimed, 10, 31); err == nil && claimed != version && !intact {
		return errs.New(errs.FailedPrecondition, "the file has format version %s, and this release reads only version %s", claimed, version)
	}
	if claimed != version || !intact {
		return damaged("the header does not match its checksum")
	}
	step, err := strconv.Atoi(h.metadata[stepKey])
	if err != nil || step < 0 {
		return damaged("the step is %.40q", h.metadata[stepKey])
	}
	sums, err := hex.DecodeString(h.metadata[tensorSumKey])
	if err != nil || len(sums) != crc32.Size*len(h.entries) {
		return damaged("there is not one checksum for each of the %d tensors", len(h.entries))
	}
	for i := range h.entries {
		h.entries[i].sum = binary.BigEndian.Uint32(sums[crc32.Size*i:])
	}
	h.metadata, h.step, h.sealed = own, step, true
	return nil
}

// sortedBy returns pointers to h's entries in another order, with ties by name.
func (h *header) sortedBy(compare func(a, b *entry) int) []*entry {
	order := make([]*entry, len(h.entries))
	for i := range order {
		order[i] = &h.entries[i]
	}
	slices.SortStableFunc(order, compare)
	return order
}
