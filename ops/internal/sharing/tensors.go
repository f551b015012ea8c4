package sharing

import (
	"hash/crc32"
	"slices"
	"strings"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/numeric/dense"
	"github.com/troupe-engine/troupe/internal/wiring/opcore"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

// A source that no variable is behind has no name but its place in an order, and
// a loop over a map changes that order. Being shared, it has the same value in
// every process, and that gives a wrong match away.

// CheckTensors has the processes compare checksums of such sources, in one round
// for each device that holds any. It waits for needs. See [Source.Checked].
func CheckTensors(d ops.Dispatcher, sources []*Source, deviceOf func(*Source) string, keyOf func(label string) string, needs ...ops.Handle) {
	var devices []string
	groups := map[string][]*Source{}
	for _, s := range sources {
		if device := deviceOf(s); s.Handle != (ops.Handle{}) && s.Origin.Variable == nil && !s.Origin.IsVariable && s.Varies == opcore.Nowhere && device != "" {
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
		for _, s := range groups[device] {
			order := s.Origin.Order // the first number is the stream's, which means nothing elsewhere
			values, names, places = append(values, s.Handle), append(names, s.Name), append(places, int(order[1]<<16^order[2]^order[4]))
		}
		there := ops.On(d, device)
		own := ops.Apply(there, checksumOp, ops.NewAttrs("places", places), values...)[0]
		if len(needs) > 0 {
			own = ops.After(there, own, needs...)
		}
		all := ops.AllGather(Keyed(there, keyOf("the checksum of "+names[0])), own)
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
			row[i], row[len(places)+i] = int64(crc32.ChecksumIEEE((*dense.Tensor)(k.Input(i)).Bytes())), int64(place)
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
	sorted := func(row []int64) []int64 { return slices.Sorted(slices.Values(row[:n])) }
	for row := range slices.Chunk(rows, 2*n) {
		if slices.Equal(row[:n], rows[:n]) {
			continue
		}
		reordered := slices.Equal(sorted(row), sorted(rows))
		for i, name := range names {
			if row[i] != rows[i] && (reordered || row[n+i] != rows[n+i]) {
				return errs.New(errs.Mismatch, "the shared source %q is not the same tensor in every process. Sources that are not variables "+
					"match by their order of creation, or by their places among a function's arguments: keep them in variables, with ops.Named", name)
			}
		}
	}
	return nil
}
