package bench

import (
	"os"

	"github.com/troupe-engine/troupe/cluster"
	"github.com/troupe-engine/troupe/internal/loopback"
	"github.com/troupe-engine/troupe/internal/testkit/slowlink"
)

// With -delay, launch puts a relay in front of each rank, and tells the rank by these variables.
const (
	listenVariable    = "TROUPE_BENCH_LISTEN"
	advertiseVariable = "TROUPE_BENCH_ADVERTISE"
)

// startRelays returns what to add to each rank's environment, so that all are reached
// through relays. Call stop even after an error.
func (s *settings) startRelays() (env [][]string, stop func(), err error) {
	var relays []*slowlink.Relay
	stop = func() {
		for _, r := range relays {
			r.Close()
		}
	}
	env = make([][]string, s.ranks)
	for taken := map[string]bool{}; s.delay > 0 && len(relays) < s.ranks; {
		listen, err := loopback.FreeAddr()
		if err != nil {
			return nil, stop, err
		}
		if taken[listen] {
			continue
		}
		r, err := slowlink.Link{Delay: s.delay / 2}.Relay(listen)
		if err != nil {
			return nil, stop, err
		}
		taken[listen], relays = true, append(relays, r)
		env[len(relays)-1] = []string{"TROUPE_ADDR=" + relays[0].Addr(), listenVariable + "=" + listen, advertiseVariable + "=" + r.Addr()}
	}
	return env, stop, nil
}

// behindRelay reports whether launch has put a relay in front of this process.
func behindRelay() bool { return os.Getenv(listenVariable) != "" }

func useRelay(cfg *cluster.Config) {
	if behindRelay() {
		cfg.Listen, cfg.Advertise = os.Getenv(listenVariable), os.Getenv(advertiseVariable)
	}
}
