package loops

import (
	"context"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/numeric/cores"
	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/numeric/kernels"
)

// A Sliding is how a window moves over an image. Each pair is for rows, then columns.
type Sliding struct {
	Size, Stride, Padding, Dilation [2]int
	Context                         context.Context
	Cores                           *cores.Pool
}

// An Unknown says which of a convolution's three arrays is computed from the other two.
type Unknown int

// The result is the convolution itself. The others are its gradients, given that of the result.
const (
	TheResult Unknown = iota
	TheImages
	TheFilters
)

// patchElements bounds the patches that a core unfolds at once, so that they stay in its cache.
const patchElements = 1 << 16

// Convolve fills one of result [N O H' W'], images [N C H W] and filters [O C/groups h w].
//
// It unfolds the images, a tile at a time, into a matrix of patches: a row for each weight
// of a filter, and a column for each place of the window. The rest is a matrix product.
func Convolve(s Sliding, groups int, unknown Unknown, result, images, filters Array) error {
	given := [...]Array{TheResult: result, TheImages: images, TheFilters: filters}
	if len(result.Data) == 0 || len(images.Data) == 0 || len(filters.Data) == 0 {
		clear(given[unknown].Data)
		return nil
	}
	var wide [len(given)]widened
	for i, a := range given {
		if Unknown(i) == unknown {
			wide[i] = standIn(a)
			defer wide[i].finish(a)
		} else {
			wide[i] = widen(a)
			defer wide[i].release()
		}
	}
	if wide[0].Type == elem.Float32 {
		return newConvolution[float32](s, groups, &wide).run(unknown)
	}
	return newConvolution[float64](s, groups, &wide).run(unknown)
}

type convolution[T float] struct {
	Sliding
	dtype                   elem.Type
	result, images, filters []T
	batch, groups           int
	channels, outputs       int // of a group
	height, width           int // of an image
	places, across          int // of the window: in all, and in a row
	taps                    int // the weights of a filter for one channel
	tile                    int // places
}

func newConvolution[T float](s Sliding, groups int, a *[3]widened) *convolution[T] {
	result, images, filters := a[TheResult].Array, a[TheImages].Array, a[TheFilters].Array
	c := &convolution[T]{
		Sliding: s, dtype: result.Type, result: values[T](result), images: values[T](images), filters: values[T](filters),
		batch: images.Shape[0], groups: groups, channels: filters.Shape[1], outputs: filters.Shape[0] / groups,
		height: images.Shape[2], width: images.Shape[3], places: result.Shape[2] * result.Shape[3], across: result.Shape[3], taps: s.Size[0] * s.Size[1],
	}
	c.tile = min(c.places, max(64, patchElements/(c.channels*c.taps)&^63))
	return c
}

// A patchTile is some channels and places of one group of one image.
type patchTile struct {
	image, group      int
	channel, channels int
	place, places     int
}

// run cuts the work where no two pieces write to one element, and by shapes alone, so that the
// number of cores does not show in the bits.
func (c *convolution[T]) run(unknown Unknown) error {
	tiles := ceilDiv(c.places, c.tile)
	tileOf := func(plane, i int) patchTile {
		return patchTile{plane / c.groups, plane % c.groups, 0, c.channels, i * c.tile, min(c.tile, c.places-i*c.tile)}
	}
	switch unknown {
	case TheResult:
		return c.each(c.batch*c.groups*tiles, 1, func(unit, _ int, patches []T) { c.forward(tileOf(unit/tiles, unit%tiles), patches) })
	case TheImages:
		clear(c.images)
		return c.each(c.batch*c.groups, tiles, func(unit, i int, patches []T) { c.toImages(tileOf(unit, i), patches) })
	}
	clear(c.filters)
	block := ceilDiv(128, c.taps) // channels
	blocks := ceilDiv(c.channels, block)
	return c.each(c.groups*blocks, c.batch*tiles, func(unit, i int, patches []T) {
		t := tileOf(i/tiles*c.groups+unit/blocks, i%tiles)
		t.channel = unit % blocks * block
		t.channels = min(block, c.channels-t.channel)
		c.toFilters(t, patches)
	})
}

// each shares out units, and takes the steps of each in order.
func (c *convolution[T]) each(units, steps int, do func(unit, step int, patches []T)) error {
	room := c.channels * c.taps * c.tile
	return c.Cores.Split(units, max(1, patchElements/room/steps), func(lo, hi int) error {
		patches, s := borrow[T](room)
		defer s.release()
		for i := lo * steps; i < hi*steps; i++ {
			if err := errs.FromContext(c.Context); err != nil {
				return err
			}
			do(i/steps, i%steps, patches)
		}
		return nil
	})
}

// matrices returns t's part of the result and of the filters, and its patches.
func (c *convolution[T]) matrices(t patchTile, room []T) (result, filters, patches kernels.Matrix) {
	matrix := func(data []T, stride int) kernels.Matrix {
		return kernels.Matrix{Type: c.dtype, Data: elem.Bytes(data), Stride: stride}
	}
	return matrix(c.result[(t.image*c.groups+t.group)*c.outputs*c.places+t.place:], c.places),
		matrix(c.filters[(t.group*c.outputs*c.channels+t.channel)*c.taps:], c.channels*c.taps),
		matrix(room, t.places)
}

func (c *convolution[T]) forward(t patchTile, room []T) {
	c.unfold(t, room)
	result, filters, patches := c.matrices(t, room)
	kernels.Multiply(&kernels.Product{C: result, A: filters, B: patches, M: c.outputs, N: t.places, K: t.channels * c.taps, Count: 1})
}

func (c *convolution[T]) toImages(t patchTile, room []T) {
	result, filters, patches := c.matrices(t, room)
	filters.Transposed = true
	kernels.Multiply(&kernels.Product{C: patches, A: filters, B: result, M: t.channels * c.taps, N: t.places, K: c.outputs, Count: 1})
	c.walk(t, room, func(patch, row []T) {
		for i, v := range patch {
			row[i*c.Stride[1]] += v
		}
	})
}

func (c *convolution[T]) toFilters(t patchTile, room []T) {
	c.unfold(t, room)
	result, filters, patches := c.matrices(t, room)
	patches.Transposed = true
	kernels.Multiply(&kernels.Product{C: filters, A: result, B: patches, M: c.outputs, N: t.channels * c.taps, K: t.places, Count: 1, Accumulate: true})
}

func (c *convolution[T]) unfold(t patchTile, room []T) {
	if c.Padding != [2]int{} {
		clear(room[:t.channels*c.taps*t.places])
	}
	c.walk(t, room, func(patch, row []T) {
		if c.Stride[1] == 1 {
			copy(patch, row)
			return
		}
		for i := range patch {
			patch[i] = row[i*c.Stride[1]]
		}
	})
}

// walk visits each run of t's patches that lies in one row of an image, and not in the
// padding. It gives that row from the run's first pixel on.
func (c *convolution[T]) walk(t patchTile, room []T, visit func(patch, row []T)) {
	first := (t.image*c.groups+t.group)*c.channels + t.channel
	for tap := range c.taps {
		down, right := tap/c.Size[1]*c.Dilation[0]-c.Padding[0], tap%c.Size[1]*c.Dilation[1]-c.Padding[1]
		left, end := ceilDiv(max(-right, 0), c.Stride[1]), min(c.across, ceilDiv(max(c.width-right, 0), c.Stride[1]))
		for i := t.place / c.across; i*c.across < t.place+t.places; i++ {
			y, start := i*c.Stride[0]+down, i*c.across-t.place
			lo, hi := max(left, -start), min(end, t.places-start)
			if y < 0 || y >= c.height || lo >= hi {
				continue
			}
			for channel := range t.channels {
				visit(room[(channel*c.taps+tap)*t.places+start+lo:][:hi-lo], c.images[((first+channel)*c.height+y)*c.width+lo*c.Stride[1]+right:])
			}
		}
	}
}
