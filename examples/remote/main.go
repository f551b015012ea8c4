// Remote starts two worker processes, and runs mirrored variables and an
// all-reduce on a parallel device that spans them.
//
//	go run ./examples/remote
package main

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"strings"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/cluster"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

// secretVariable is set in the copies of this program that are workers.
const secretVariable = "REMOTE_EXAMPLE_SECRET"

func main() {
	run := drive
	if os.Getenv(secretVariable) != "" {
		run = work
	}
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

// work serves until its parent closes standard input, or dies.
func work(ctx context.Context, out io.Writer) error {
	eng, err := troupe.New(troupe.WithCPUs(1))
	if err != nil {
		return err
	}
	defer eng.Close()
	w, err := cluster.Serve(ctx, eng, cluster.WorkerConfig{Listen: "127.0.0.1", Secret: os.Getenv(secretVariable)})
	if err != nil {
		return err
	}
	fmt.Fprintln(out, w.Addr())
	_, err = io.Copy(io.Discard, os.Stdin)
	return err
}

func startWorker(secret string) (addr string, stop func(), err error) {
	program, err := os.Executable()
	if err != nil {
		return "", nil, err
	}
	cmd := exec.Command(program)
	cmd.Env, cmd.Stderr = append(os.Environ(), secretVariable+"="+secret), os.Stderr
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		return "", nil, err
	}
	stop = func() { in.Close(); cmd.Wait() }
	if addr, err = bufio.NewReader(out).ReadString('\n'); err != nil {
		stop()
	}
	return strings.TrimSpace(addr), stop, err
}

func drive(ctx context.Context, out io.Writer) error {
	secret := rand.Text()
	var addrs []string
	for range 2 {
		addr, stop, err := startWorker(secret)
		if err != nil {
			return err
		}
		defer stop()
		addrs = append(addrs, addr)
	}

	eng, err := troupe.New()
	if err != nil {
		return err
	}
	defer eng.Close()
	workers := cluster.Description{Jobs: map[string][]string{"worker": addrs}}
	if _, err := cluster.Connect(ctx, eng, workers, cluster.ClientConfig{Secret: secret}); err != nil {
		return err
	}
	par, err := eng.Parallel("/job:worker/task:0/device:CPU:0", "/job:worker/task:1/device:CPU:0")
	if err != nil {
		return err
	}

	s := eng.Stream(ctx).On(par)
	w := ops.NewVariable(s, tensor.Float32)
	w.Assign(s, ops.Scalar(s, float32(20)))
	steps := ops.Pack(s, ops.Scalar(s, float32(3)), ops.Scalar(s, float32(-2)))
	apart := w.AssignAdd(s, steps)
	together := w.Assign(s, ops.AllReduce(s, apart, collectives.Mean))
	if err := s.Sync(ctx); err != nil {
		return err
	}
	fmt.Fprintln(out, "each worker adds its own step:", apart)
	fmt.Fprintln(out, "then both take the mean:      ", together)
	return nil
}
