package cluster

import (
	"crypto/tls"
	"fmt"
	"log/slog"
	"time"
)

// Config says how a process joins a job. Printing or logging it never shows
// the secret.
type Config struct {
	// Rank is this process's place among the Size processes that start the job.
	// Once the job runs, whoever joins is a newcomer, whatever its Rank.
	Rank, Size int
	// Addr is the rendezvous, as host:port. Process 0 serves it.
	Addr string
	// Secret is shared by the job's processes. It must be random and have at
	// least 16 bytes. It may be empty if TLS is set.
	Secret string
	// TLS holds the user's own certificates, in place of a key derived from
	// Secret: Certificates for this process, and RootCAs for its peers.
	TLS *tls.Config
	// Plaintext turns off the encryption of rounds. Their connections are still
	// authenticated, and everything else stays encrypted. All must agree on it.
	Plaintext bool

	// Local is how many consecutive ranks this process holds. 0 means 1.
	Local int
	// MinSize is the fewest processes that Regroup goes on with. 0 means 1.
	MinSize int
	// HeartbeatLimit is how long a frozen or cut-off process can go unreported.
	// 0 means 10 s. All must agree on it.
	HeartbeatLimit time.Duration

	// Listen is where this process listens, as host or host:port. The default is
	// a free port on the interface that reaches the rendezvous.
	Listen string
	// Advertise is where peers reach that listener, as host or host:port, if
	// that differs, as behind a NAT.
	Advertise string
}

// String describes c without its secret.
func (c Config) String() string {
	return fmt.Sprintf("{Rank:%d Size:%d Addr:%q Plaintext:%t Local:%d MinSize:%d HeartbeatLimit:%v Listen:%q Advertise:%q}",
		c.Rank, c.Size, c.Addr, c.Plaintext, c.Local, c.MinSize, c.HeartbeatLimit, c.Listen, c.Advertise)
}

// Format prints String for every verb, so that %#v and %d hide the secret too.
func (c Config) Format(f fmt.State, _ rune) { fmt.Fprint(f, c.String()) }

// LogValue keeps the secret from log/slog's handlers.
func (c Config) LogValue() slog.Value { return slog.StringValue(c.String()) }
