package sharing

import (
	"hash/crc32"
	"math"
	"slices"
	"strings"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/numeric/dense"
	"github.com/troupe-engine/troupe/internal/wiring/opcore"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

// A source that no variable is behind has no name but its place in an order, and
// a loop over a map changes that order. The same goes for unnamed variables of one
// type and shape. Being shared, such a source has the same value in every process,
// and that gives a wrong match away.

// A variable has one of these in place of the point at which the program made it.
const (
	usedVariable   = -1
	unusedVariable = -2 // it is not read, for it may have no value
)

// sampleBytes is how much of each end of a variable goes into its checksum.
const sampleBytes = 4096

// CheckTensors has the processes compare checksums of such sources, in one round
// for each device that holds any. It waits for needs. See [Source.Checked].
func CheckTensors(d ops.Dispatcher, sources []*Source, deviceOf func(*Source) string, keyOf func(names []string) string, needs ...ops.Handle) {
	var devices []string
	groups := map[string][]*Source{}
	for _, s := range sources {
		isTensor := s.Origin.Variable == nil && !s.Origin.IsVariable
		if device := deviceOf(s); s.Handle != (ops.Handle{}) && (isTensor || s.twin) && s.Varies == opcore.Nowhere && device != "" {
			if groups[device] == nil {
				devices = append(devices, device)
			}
			groups[device] = append(groups[device], s)
		}
	}
	for _, device := range devices {
		var values []ops.Handle
		var names []string
		var places []int
		there := ops.On(d, device)
		for _, s := range groups[device] {
			order := s.Origin.Order // the first number is the stream's, which means nothing elsewhere
			value, place := s.Handle, int((order[1]<<16^order[2]^order[4])&math.MaxInt)
			if s.twin && s.Read != (ops.Handle{}) {
				value, place = s.Read, usedVariable
			} else if s.twin {
				value, place = ops.Scalar(there, false), unusedVariable
			}
			values, names, places = append(values, value), append(names, s.Name), append(places, place)
		}
		own := ops.Apply(there, checksumOp, ops.NewAttrs("places", places), values...)[0]
		if len(needs) > 0 {
			own = ops.After(there, own, needs...)
		}
		all := ops.AllGather(Keyed(there, keyOf(names)), own)
		check := ops.Apply(there, sameTensorsOp, ops.NewAttrs("names", strings.Join(names, ",")), all)[0]
		for _, s := range groups[device] {
			s.check = check
		}
	}
}

// Checked returns g once CheckTensors has found no fault with s, which may be nil.
func (s *Source) Checked(d ops.Dispatcher, g ops.Handle) ops.Handle {
	if s == nil || s.check == (ops.Handle{}) {
		return g
	}
	return ops.After(d, g, s.check)
}

// checksumOp gives one row: each input's checksum, and then the places at which
// the program made them.
var checksumOp = unregistered(ops.Def{
	Name: "Gradient", Inputs: ops.Variadic, Attrs: ops.NewAttrs("places", []int(nil)), NoGradient: true,
	Shape: func(c *ops.ShapeContext) error {
		c.SetOutput(0, ops.Spec{DType: tensor.Int64, Shape: tensor.Shape{1, 2 * c.NumInputs()}})
		return nil
	},
	Kernel: func(k *ops.KernelContext) error {
		places := ops.Attr[[]int](k.Attrs(), "places")
		row := make([]int64, 2*len(places))
		for i, place := range places {
			sum, data := uint32(0), (*dense.Tensor)(k.Input(i)).Bytes()
			if place == usedVariable && len(data) > 2*sampleBytes {
				sum, data = crc32.ChecksumIEEE(data[:sampleBytes]), data[len(data)-sampleBytes:]
			}
			row[i], row[len(places)+i] = int64(crc32.Update(sum, crc32.IEEETable, data)), int64(place)
		}
		out, err := tensor.Wrap(row, 1, len(row))
		k.SetOutput(0, out)
		return err
	},
})

// sameTensorsOp takes the rows of all replicas.
var sameTensorsOp = unregistered(ops.Def{
	Name: "Gradient", Inputs: 1, Attrs: ops.NewAttrs("names", ""), NoGradient: true,
	Shape: func(c *ops.ShapeContext) error {
		c.SetOutput(0, ops.Spec{DType: tensor.Bool})
		return nil
	},
	Kernel: func(k *ops.KernelContext) error {
		k.SetOutput(0, tensor.Scalar(true))
		return sameTensors(dense.Data[int64]((*dense.Tensor)(k.Input(0))), strings.Split(ops.Attr[string](k.Attrs(), "names"), ","))
	},
})

// sameTensors lets values differ if one line of the program made them, and they
// are not the same ones in another order: an ordinary tensor is taken to be the
// same in every process.
func sameTensors(rows []int64, names []string) error {
	n := len(names)
	for row := range slices.Chunk(rows, 2*n) {
		var differing []int
		var these, those []int64
		for i := range n {
			if row[i] != rows[i] && row[n+i] != unusedVariable && rows[n+i] != unusedVariable {
				differing, these, those = append(differing, i), append(these, row[i]), append(those, rows[i])
			}
		}
		slices.Sort(these)
		slices.Sort(those)
		swapped := slices.Equal(these, those)
		for _, i := range differing {
			if swapped && row[n+i] == usedVariable {
				return errs.New(errs.Mismatch, "%s holds the value of another in some process, so the processes made their variables "+
					"in different orders: name them, with ops.Named", names[i])
			} else if swapped || row[n+i] != rows[n+i] {
				return errs.New(errs.Mismatch, "the shared source %q is not the same tensor in every process. Sources that are not variables "+
					"match by their order of creation, or by their places among a function's arguments: keep them in variables, with ops.Named", names[i])
			}
		}
	}
	return nil
}
