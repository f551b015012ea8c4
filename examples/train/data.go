package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/troupe-engine/troupe/examples/internal/idx"
	"github.com/troupe-engine/troupe/tensor"
)

// examples holds uint8 images of 28 by 28 pixels, and a uint8 class for each.
type examples struct{ images, labels *tensor.Tensor }

func (e examples) count() int { return e.labels.Len() }

func load(dir string, part idx.Part) (e examples, err error) {
	if dir == "" {
		return generate(part)
	}
	if e.images, err = idx.Images(dir, part); err != nil {
		return e, err
	}
	if e.labels, err = idx.Labels(dir, part); err != nil {
		return e, err
	}
	if want := (tensor.Shape{e.count(), side, side}); !e.images.Shape().Equal(want) {
		return e, fmt.Errorf("the %s images in %q have the shape %v, but their labels and the network need %v", part, dir, e.images.Shape(), want)
	}
	labels, err := tensor.View[uint8](e.labels)
	if err == nil && slices.Max(labels) >= classes {
		err = fmt.Errorf("the %s labels in %q go up to %d, but the network has %d classes", part, dir, slices.Max(labels), classes)
	}
	return e, err
}

// generate draws noisy images in which each class lights pixels of its own a
// little more often than the rest.
func generate(part idx.Part) (e examples, err error) {
	count := map[idx.Part]int{idx.Train: 32 * 256, idx.Test: 1000}[part]
	random := rand.New(rand.NewPCG(uint64(count), 0))
	pixels, labels := make([]uint8, count*side*side), make([]uint8, count)
	for i := range labels {
		class := random.IntN(classes)
		labels[i] = uint8(class)
		image := pixels[i*side*side:][:side*side]
		for range 80 {
			image[random.IntN(len(image))] = uint8(random.IntN(256))
		}
		for range 20 {
			image[random.IntN(len(image)/classes)*classes+class] = 255
		}
	}
	var labelsErr error
	e.images, err = tensor.Wrap(pixels, count, side, side)
	e.labels, labelsErr = tensor.Wrap(labels, len(labels))
	return e, errors.Join(err, labelsErr)
}

// shuffled returns an epoch's order of n examples. It depends on nothing but
// its arguments, so the step alone tells a resumed run where it is in the data.
func shuffled(n int, seed uint64, epoch int) []int32 {
	order := make([]int32, n)
	for i := range order {
		order[i] = int32(i)
	}
	rand.New(rand.NewPCG(seed, uint64(epoch))).Shuffle(n, func(i, j int) { order[i], order[j] = order[j], order[i] })
	return order
}
