package keeper

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"testing"

	"github.com/troupe-engine/troupe/cluster/internal/secure"
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/membership"
)

// A signal is a log that only tells that it was written to.
type signal func()

func (s signal) Write(p []byte) (int, error) {
	s()
	return len(p), nil
}

func TestARefusedHandshakeIsNoProofThatAProcessHasStopped(t *testing.T) {
	var ends [2]*secure.Credentials
	for i := range ends {
		var err error
		if ends[i], err = secure.NewCredentials(secure.Settings{Secret: rand.Text()}); err != nil {
			t.Fatal(err)
		}
	}
	refused := make(chan struct{}, 1)
	l, err := ends[0].Listen(t.Context(), "127.0.0.1:0", slog.New(slog.NewTextHandler(signal(func() { refused <- struct{}{} }), nil)))
	if err != nil {
		t.Fatal(err)
	}
	l.Serve()
	proof := make(chan error)
	go func() {
		proof <- Node{Credentials: ends[1]}.AwaitStop(context.Background(), membership.Process{ID: membership.ID(l.ID()), Addr: l.Addr().String()})
	}()
	<-refused
	l.Close()
	if err := <-proof; !errors.Is(err, errs.Unavailable) {
		t.Errorf("the proof is %v, not the closed port", err)
	}
}
