package cluster

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"sync"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/actors"
	"github.com/troupe-engine/troupe/cluster/internal/remote"
	"github.com/troupe-engine/troupe/cluster/internal/secure"
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/numeric/dense"
	"github.com/troupe-engine/troupe/internal/wiring/seal"
)

// WorkerConfig says how an engine serves its devices. Printing or logging it never
// shows the secret, and JSON neither writes nor reads Secret and TLS.
type WorkerConfig struct {
	_ [0]func() // not comparable, so that any field can be added

	// Listen is host:port, or a host alone for a free port. To listen on every
	// interface, write 0.0.0.0 or [::] as the host.
	Listen string
	// Secret, SecretFile, TLS and Plaintext are as in [ClientConfig].
	Secret     string      `json:"-"`
	SecretFile string      `json:",omitempty"`
	TLS        *tls.Config `json:"-"`
	Plaintext  bool
	// Transport is as in [Config], for the rounds of this worker's replicas.
	Transport Transport
	// MemoryLimit is how many bytes the tensors of all clients may take. 0 means
	// half of the machine's memory, or of its container's.
	MemoryLimit int64
	// Actors, if set, lets clients spawn the types that it has registered, and call its actors.
	Actors *actors.System `json:"-"`
}

// String describes c without its secret.
func (c WorkerConfig) String() string {
	return fmt.Sprintf("{Listen:%q Plaintext:%t Transport:%q MemoryLimit:%d}", c.Listen, c.Plaintext, c.Transport, c.MemoryLimit)
}

// Format prints String for every verb.
func (c WorkerConfig) Format(f fmt.State, _ rune) { fmt.Fprint(f, c.String()) }

// LogValue keeps the secret from log/slog's handlers.
func (c WorkerConfig) LogValue() slog.Value { return slog.StringValue(c.String()) }

// A Worker lets other processes use an engine's devices.
type Worker struct {
	worker *remote.Worker
	addr   string
	close  func()
	forget func()
}

// Serve offers e's CPUs and custom devices, and the ops registered in this program,
// to every client that has the secret. ctx bounds the starting only. The worker
// closes with the engine.
func Serve(ctx context.Context, e *troupe.Engine, cfg WorkerConfig) (*Worker, error) {
	engine, err := troupe.Internal(seal.Key{}).Of(e)
	if err != nil {
		return nil, err
	}
	at, err := parseAddress("Listen", cfg.Listen)
	switch err = cmp.Or(err, cfg.Transport.check()); {
	case err != nil:
		return nil, err
	case ctx == nil:
		return nil, errNilContext
	case at.host == "":
		return nil, errs.Invalid("Listen %q names no host: write one, or 0.0.0.0 for every interface", cfg.Listen)
	case cfg.MemoryLimit < 0:
		return nil, errs.Invalid("the memory limit cannot be negative, and is %d", cfg.MemoryLimit)
	}
	credentials, err := secure.NewCredentials(secure.Settings{
		Secret: cfg.Secret, SecretFile: cfg.SecretFile, TLS: cfg.TLS, Plaintext: cfg.Plaintext, Logger: engine.Logger(),
	})
	if err != nil {
		return nil, err
	}
	listener, err := credentials.Listen(ctx, at.String(), engine.Logger())
	if err != nil {
		return nil, err
	}
	if hidden := hiddenListener(at.host, listener.Addr()); hidden != "" {
		engine.Logger().Warn("the worker listens on loopback", "cause", hidden)
	}
	network, err := attachWorker(cfg.Actors, engine, credentials, listener)
	if err != nil {
		listener.Close()
		return nil, err
	}
	w := &Worker{addr: listener.Addr().String()}
	w.worker = remote.Serve(engine, credentials, listener, cfg.Transport.host(), cmp.Or(cfg.MemoryLimit, int64(dense.MaxBytes()/2)))
	w.close = sync.OnceFunc(func() {
		network.close()
		w.worker.Close()
	})
	if w.forget, err = engine.OnClose(func() error { w.close(); return nil }); err != nil {
		w.close()
		return nil, err
	}
	return w, nil
}

func (w *Worker) usable() bool { return w != nil && w.worker != nil }

// Addr returns the address that the worker listens on.
func (w *Worker) Addr() string {
	if !w.usable() {
		return ""
	}
	return w.addr
}

// Memory returns how many bytes count against the memory limit now.
func (w *Worker) Memory() int64 {
	if !w.usable() {
		return 0
	}
	return w.worker.Memory()
}

// Close fails the clients' ops as unavailable, signals their kernels, drops their
// tensors and frees the port. The engine goes on. Closing twice is harmless.
func (w *Worker) Close() error {
	if !w.usable() {
		return errs.Invalid("the worker is nil or did not come from Serve")
	}
	w.close()
	w.forget()
	return nil
}
