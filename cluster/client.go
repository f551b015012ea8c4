package cluster

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/actors"
	"github.com/troupe-engine/troupe/cluster/internal/remote"
	"github.com/troupe-engine/troupe/cluster/internal/secure"
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/wiring/seal"
)

var (
	errNoClient   = errs.Invalid("the client is nil or did not come from Connect")
	errNilContext = errs.Invalid("the context is nil")
)

// ClientConfig says how an engine reaches workers. Printing or logging it never
// shows the secret, and JSON neither writes nor reads Secret and TLS.
type ClientConfig struct {
	_ [0]func() // not comparable, so that any field can be added

	// Secret, SecretFile, TLS and Plaintext are as in [Config], and must match the workers'.
	// Plaintext covers rounds and tensors of more than 8 KiB, and all that are read.
	Secret     string      `json:"-"`
	SecretFile string      `json:",omitempty"`
	TLS        *tls.Config `json:"-"`
	Plaintext  bool
	// Transport is as in [Config], for the rounds of this process's replicas.
	Transport Transport
	// HeartbeatLimit is how long either end can be frozen or cut off before the
	// other drops it. 0 means 10 s, and it may be from 100 ms to a day.
	HeartbeatLimit time.Duration
	// Actors, if set, lets the engine spawn and call actors on the workers that have it set too.
	// They can call back, so the client listens on a free port of the interface that reaches them.
	Actors *actors.System `json:"-"`
}

// String describes c without its secret.
func (c ClientConfig) String() string {
	return fmt.Sprintf("{Plaintext:%t Transport:%q HeartbeatLimit:%v}", c.Plaintext, c.Transport, c.HeartbeatLimit)
}

// Format prints String for every verb.
func (c ClientConfig) Format(f fmt.State, _ rune) { fmt.Fprint(f, c.String()) }

// LogValue keeps the secret from log/slog's handlers.
func (c ClientConfig) LogValue() slog.Value { return slog.StringValue(c.String()) }

// A Client keeps an engine connected to the workers of a cluster.
type Client struct {
	client  *remote.Client
	actors  *clientActors // nil unless ClientConfig.Actors is set
	forget  func()
	closing sync.Once
}

// Connect adds to e the devices of every task in d but its own, under names such
// as /job:worker/replica:0/task:1/device:CPU:0, and renames e's own devices after
// d.Job and d.Task. Their earlier names still work, unless another task takes them.
// The workers must be listening. ctx bounds the connecting only.
// An engine has one client at a time, which closes with it.
//
// The client calls [runtime.GC] to find the remote tensors that are no longer used:
// for a tenth of the time at most while they grow, and at once if a worker is full.
func Connect(ctx context.Context, e *troupe.Engine, d Description, cfg ClientConfig) (*Client, error) {
	engine, err := troupe.Internal(seal.Key{}).Of(e)
	if err != nil {
		return nil, err
	}
	if err := (&Config{Size: 1, Transport: cfg.Transport, HeartbeatLimit: cfg.HeartbeatLimit}).check(); err != nil {
		return nil, err
	}
	credentials, err := secure.NewCredentials(secure.Settings{
		Secret: cfg.Secret, SecretFile: cfg.SecretFile, TLS: cfg.TLS, Plaintext: cfg.Plaintext, Logger: engine.Logger(),
	})
	if err != nil {
		return nil, err
	}
	c := &Client{client: remote.NewClient(engine, credentials, cfg.Transport.host(), cmp.Or(cfg.HeartbeatLimit, defaultHeartbeatLimit))}
	if c.actors, err = newClientActors(engine, credentials, &cfg); err != nil {
		return nil, err
	}
	if c.forget, err = engine.OnClose(func() error { c.close(errs.Closed); return nil }); err != nil {
		return nil, err
	}
	if err := c.Update(ctx, d); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Update makes the cluster that of d. A task stays, with all that it holds, if its
// name and address are the same and its worker has run since it was connected. Any
// use of what another task held is then a failed precondition. If a new task cannot
// be reached, the error is unavailable and nothing changes. [Client.Reconnect] brings
// back some lost tasks while others are still down.
func (c *Client) Update(ctx context.Context, d Description) error {
	switch {
	case c == nil || c.client == nil:
		return errNoClient
	case ctx == nil:
		return errNilContext
	}
	layout, err := d.layout()
	if err != nil {
		return err
	}
	return c.actors.follow(ctx, c.client, c.client.Update(ctx, layout))
}

// Reconnect brings back each task in [Client.Lost] whose worker answers at its address.
// Each can be used as soon as it has answered, and holds nothing from before. The others
// stay lost: the error is unavailable, and names them. It waits 10 s at most for a worker
// that is silent, or until ctx ends.
func (c *Client) Reconnect(ctx context.Context) error {
	switch {
	case c == nil || c.client == nil:
		return errNoClient
	case ctx == nil:
		return errNilContext
	}
	return c.actors.follow(ctx, c.client, c.client.Reconnect(ctx))
}

// Lost lists, sorted, the tasks whose workers are known to have stopped, frozen or
// been cut off, under names such as /job:worker/replica:0/task:1. A task stays
// lost until [Client.Reconnect] brings it back, or [Client.Update] replaces or removes it.
func (c *Client) Lost() []string {
	if c == nil || c.client == nil {
		return nil
	}
	return c.client.Lost()
}

// Close cancels the ops on remote devices and removes those. The workers free what
// they held for this client. Closing twice is harmless.
func (c *Client) Close() error {
	if c == nil || c.client == nil {
		return errNoClient
	}
	c.close(remote.ErrClientClosed)
	c.forget()
	return nil
}

func (c *Client) close(refusal error) {
	c.closing.Do(func() {
		c.actors.close()
		c.client.Close(refusal)
	})
}
