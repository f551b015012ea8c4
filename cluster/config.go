package cluster

import (
	"crypto/tls"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/troupe-engine/troupe/actors"
	"github.com/troupe-engine/troupe/cluster/internal/keeper"
	"github.com/troupe-engine/troupe/cluster/internal/secure"
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/membership"
	"github.com/troupe-engine/troupe/internal/rounds/round"
)

const (
	defaultHeartbeatLimit = 10 * time.Second
	minHeartbeatLimit     = 100 * time.Millisecond
	maxHeartbeatLimit     = 24 * time.Hour
)

// A Keeper keeps a job's membership outside its processes, so that any of them
// may die. Package [github.com/troupe-engine/troupe/cluster/etcd] makes one.
type Keeper interface{ keeper.Sealed }

// Config says how a process joins a job. Printing or logging it never shows
// the secret, and JSON neither writes nor reads Secret, TLS and Keeper.
type Config struct {
	_ [0]func() // not comparable, so that any field can be added

	// Rank is this process's place among the Size processes that start the job.
	// Both count processes: they equal a collectives.Rank's ID and Size only while
	// every Local is 1, and until a Regroup.
	//
	// Once the job runs, whoever joins is a newcomer: its Size is not compared,
	// and its Rank must only differ from that of every running process's Config.
	Rank, Size int
	// Addr is the rendezvous, as host:port. Process 0 serves it, and is reached there.
	Addr string
	// Keeper, if set, keeps the membership in place of process 0, and Addr is not used.
	Keeper Keeper `json:"-"`
	// Secret is shared by the job's processes. It must be random and have at
	// least 16 bytes. Space and line ends around those do not count. It may be
	// empty if SecretFile or TLS is set.
	Secret string `json:"-"`
	// SecretFile, in place of Secret, is the path of a file with up to 8 secrets, one
	// a line. The process proves itself with the first, and accepts any. The file is
	// read again for each new connection, so the secret can be rotated with no stop.
	SecretFile string `json:",omitempty"`
	// TLS holds the user's own certificates, in place of a key derived from
	// Secret: Certificates for this process, and RootCAs for its peers.
	TLS *tls.Config `json:"-"`
	// Plaintext turns off the encryption of rounds. Their connections are still
	// authenticated, and everything else stays encrypted. All must agree on it.
	Plaintext bool
	// Transport can turn shared memory off.
	Transport Transport

	// Local is how many consecutive ranks this process holds, for [Node.Run]
	// or [Node.Ranks]. 0 means 1.
	Local int
	// MinSize is the fewest processes that Regroup goes on with. 0 means 1. If it is set,
	// a rolling job also starts with so many, once it has waited a HeartbeatLimit for the rest.
	MinSize int
	// HeartbeatLimit is how long a frozen or cut-off process can go unreported.
	// 0 means 10 s, and it may be from 100 ms to a day. All must agree on it.
	HeartbeatLimit time.Duration
	// Rolling lets members come and go while rounds go on, as a service needs. The keeper
	// then begins each generation by itself, beside the one before, and processes use
	// [Node.Hold] and [Node.Follow] in place of Regroup. All must agree on it.
	Rolling bool
	// Actors, if set, lets the engine's actors call those of the job's other processes, and
	// be called by them. Set it in all processes or in none.
	Actors *actors.System `json:"-"`

	// Listen is where this process listens, as host, host:port or :port. The default
	// is a free port on the interface that reaches the rendezvous, or Addr itself
	// for the process that serves it.
	Listen string
	// Advertise is where peers reach that listener, as host or host:port, if
	// that differs, as behind a NAT.
	Advertise string

	severalHosts bool // as a launcher has told FromEnv
	// These are as in mesh.Config. Only tests set them.
	arrivalCheck time.Duration
	limits       round.Limits
}

// String describes c without its secret.
func (c Config) String() string {
	return fmt.Sprintf("{Rank:%d Size:%d Addr:%q Plaintext:%t Transport:%q Local:%d MinSize:%d HeartbeatLimit:%v Rolling:%t Listen:%q Advertise:%q}",
		c.Rank, c.Size, c.Addr, c.Plaintext, c.Transport, c.Local, c.MinSize, c.HeartbeatLimit, c.Rolling, c.Listen, c.Advertise)
}

// Format prints String for every verb, so that %#v and %d hide the secret too.
func (c Config) Format(f fmt.State, _ rune) { fmt.Fprint(f, c.String()) }

// LogValue keeps the secret from log/slog's handlers.
func (c Config) LogValue() slog.Value { return slog.StringValue(c.String()) }

func (c *Config) credentials(logger *slog.Logger) (*secure.Credentials, error) {
	return secure.NewCredentials(secure.Settings{Secret: c.Secret, SecretFile: c.SecretFile, TLS: c.TLS, Plaintext: c.Plaintext, Logger: logger})
}

func (c *Config) check() error {
	switch {
	case c.Size < 1 || c.Size > membership.MaxProcesses:
		return errs.Invalid("the size must be between 1 and %d, not %d", membership.MaxProcesses, c.Size)
	case c.Rank < 0 || c.Rank >= c.Size:
		return errs.Invalid("the rank must be between 0 and %d, not %d", c.Size-1, c.Rank)
	case c.Local < 0 || c.Local > membership.MaxRanks:
		return errs.Invalid("Local must be between 0 and %d, not %d", membership.MaxRanks, c.Local)
	case c.MinSize < 0 || c.MinSize > membership.MaxProcesses:
		return errs.Invalid("MinSize must be between 0 and %d, not %d", membership.MaxProcesses, c.MinSize)
	case c.HeartbeatLimit != 0 && (c.HeartbeatLimit < minHeartbeatLimit || c.HeartbeatLimit > maxHeartbeatLimit):
		return errs.Invalid("the heartbeat limit must be between %v and %v, not %v", minHeartbeatLimit, maxHeartbeatLimit, c.HeartbeatLimit)
	}
	return c.Transport.check()
}

// checkComplete names all that is lacking at once, since a scheduler may take hours over each attempt.
func (c *Config) checkComplete() error {
	var lacks []string
	if c.Addr == "" && c.Keeper == nil {
		lacks = append(lacks, "there is no rendezvous: set TROUPE_ADDR (Config.Addr) to host:port, a free port on the machine of process 0")
	}
	if c.Secret == "" && c.SecretFile == "" && c.TLS == nil {
		lacks = append(lacks, "there is no secret: set TROUPE_SECRET (Config.Secret) to the same 16 or more random bytes in every process, or set TROUPE_SECRET_FILE")
	}
	if lacks == nil {
		return nil
	}
	return errs.Invalid("%s", strings.Join(lacks, "; "))
}
