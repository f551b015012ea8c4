package bench

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
)

// launch runs this program again, once for each rank.
func launch(ctx context.Context, s *settings, args []string, stdout io.Writer) error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return fmt.Errorf("finding a free port: %w", err)
	}
	listener.Close()
	env := append(os.Environ(), fmt.Sprint("TROUPE_SIZE=", s.ranks), "TROUPE_ADDR="+listener.Addr().String(), "TROUPE_SECRET="+rand.Text())
	relayed, stopRelays, err := s.startRelays()
	defer stopRelays()
	if err != nil {
		return fmt.Errorf("starting the relays: %w", err)
	}

	ranks, ctx := errgroup.WithContext(ctx)
	for rank := range s.ranks {
		var complaint bytes.Buffer
		cmd := exec.CommandContext(ctx, program, append([]string{"bench"}, args...)...)
		cmd.Env, cmd.Stderr = append(slices.Concat(env, relayed[rank]), fmt.Sprint("TROUPE_RANK=", rank)), &complaint
		if rank == 0 {
			cmd.Stdout = stdout
		}
		ranks.Go(func() error {
			if err := cmd.Run(); err != nil {
				return fmt.Errorf("rank %d: %w: %s", rank, err, strings.TrimSpace(complaint.String()))
			}
			return nil
		})
	}
	return ranks.Wait()
}
