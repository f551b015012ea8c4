// Stats finds the mean and standard deviation of Fashion-MNIST's training
// pixels, scaled to [0, 1]. Each replica adds up its own share of the images,
// and all-reduces join the totals.
//
//	go run ./examples/stats -data DIR -replicas N
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/signal"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/examples/internal/idx"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

// batch is how many images are held as floats at once.
const batch = 500

func main() {
	dir := flag.String("data", "", "the `directory` of train-images-idx3-ubyte, gzipped or not (default: generated images)")
	replicas := flag.Int("replicas", 2, "how many replicas share the images")
	flag.Parse()
	if flag.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "stats: unexpected argument %q\n", flag.Arg(0))
		flag.Usage()
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Stdout, *dir, *replicas)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "stats:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, out io.Writer, dir string, replicas int) error {
	eng, err := troupe.New(troupe.WithCPUs(replicas))
	if err != nil {
		return fmt.Errorf("-replicas %d: %w", replicas, err)
	}
	defer eng.Close()
	par, err := eng.Parallel(eng.Devices()...)
	if err != nil {
		return err
	}
	images, err := load(out, dir)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "images %d\nreplicas %d\n", images.Shape()[0], replicas)

	mean, std := moments(ctx, eng.Stream(ctx).On(par), images)
	if err := show(ctx, out, "mean", mean); err != nil {
		return err
	}
	return show(ctx, out, "std", std)
}

// moments sums whole numbers, which float64 does exactly, so the results have
// the same bits for any number of replicas.
func moments(ctx context.Context, s ops.Dispatcher, images *tensor.Tensor) (mean, std ops.Handle) {
	all, n := ops.Const(s, images), images.Shape()[0]
	sum, squares := ops.Scalar(s, 0.0), ops.Scalar(s, 0.0)
	for start := 0; start < n; start += batch {
		share := ops.Split(s, ops.Slice(s, all, 0, start, min(start+batch, n)), 0)
		pixels := ops.Cast(s, share, tensor.Float64)
		sum = ops.Add(s, sum, ops.Sum(s, pixels))
		squares = ops.Add(s, squares, ops.Sum(s, ops.Square(s, pixels)))
		if squares.Wait(ctx) != nil {
			break // the results will have the error
		}
	}
	average := func(total ops.Handle, unit float64) ops.Handle {
		return ops.Div(s, ops.AllReduce(s, total, collectives.Sum), ops.Scalar(s, unit*float64(images.Len())))
	}
	mean = average(sum, 255)
	variance := ops.Sub(s, average(squares, 255*255), ops.Square(s, mean))
	return mean, ops.Sqrt(s, ops.ReLU(s, variance)) // rounding can take a variance of 0 below it
}

func show(ctx context.Context, out io.Writer, name string, h ops.Handle) error {
	t, err := h.Value(ctx)
	if err != nil {
		return err
	}
	v, err := tensor.Item[float64](t)
	if err == nil {
		_, err = fmt.Fprintf(out, "%s %.4f\n", name, v)
	}
	return err
}

func load(out io.Writer, dir string) (*tensor.Tensor, error) {
	if dir != "" {
		return idx.Images(dir, idx.Train)
	}
	fmt.Fprintln(out, "no -data given: using generated images of uniform noise")
	const count, side = 2000, 28
	pixels := make([]uint8, count*side*side)
	rand.NewChaCha8([32]byte{}).Read(pixels)
	return tensor.Wrap(pixels, count, side, side)
}
