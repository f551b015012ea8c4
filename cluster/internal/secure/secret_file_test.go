package secure

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/troupe-engine/troupe/internal/errs"
)

// records gets each line that a logger writes.
type records chan string

func (r records) Write(p []byte) (int, error) {
	r <- string(p)
	return len(p), nil
}

func (r records) logger(level slog.Level) *slog.Logger {
	return slog.New(slog.NewTextHandler(r, &slog.HandlerOptions{Level: level}))
}

// A holder is a process with a secret file.
type holder struct {
	*Credentials
	path     string
	warnings records
}

func newHolder(t *testing.T, content string, s Settings) holder {
	h := holder{path: filepath.Join(t.TempDir(), "secrets"), warnings: make(records, 100)}
	h.write(content)
	s.SecretFile, s.Logger = h.path, h.warnings.logger(slog.LevelWarn)
	h.Credentials = must(NewCredentials(s))
	return h
}

func (h holder) write(content string) { must(0, os.WriteFile(h.path, []byte(content), 0o600)) }

func keysOf(secrets ...string) []Key { return must(newKeyring(secrets...)).keys }

func TestEveryStepOfARotationConnectsWithTheNext(t *testing.T) {
	for name, s := range map[string]Settings{"TLS": {}, "plaintext": {Plaintext: true}, "certificates, plaintext": {TLS: certified(), Plaintext: true}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			holders := []holder{newHolder(t, secret, s), newHolder(t, secret, s)}
			listeners := []*Listener{echo(t, holders[0].Credentials), echo(t, holders[1].Credentials)}
			dial := func(c *Credentials, to int) (*Conn, error) {
				return c.Dial(t.Context(), listeners[to].Addr().String(), Request{Purpose: Bulk})
			}
			early := must(dial(holders[0].Credentials, 1))
			defer early.Close()
			for step, content := range []string{secret + "\n" + otherSecret, otherSecret + "\n" + secret, otherSecret} {
				for edited, h := range holders {
					h.write(content)
					for from, h := range holders {
						conn, err := dial(h.Credentials, 1-from)
						if err != nil {
							t.Fatalf("in step %d, after editing file %d: %v", step+1, edited, err)
						}
						conn.Close()
					}
				}
			}
			if _, err := dial(shared(secret, s.Plaintext), 0); !errors.Is(err, ErrWrongSecret) {
				t.Errorf("the dropped secret gives %v", err)
			}
			early.Write([]byte{1})
			if _, err := early.Read(make([]byte, 1)); err != nil {
				t.Errorf("the connection from before the rotation gives %v", err)
			}
		})
	}
}

func TestAFileMeansTheSameHoweverItWasSaved(t *testing.T) {
	const windows = secret + "\r\n" + otherSecret + "\r\n"
	for _, content := range []string{
		secret + "\n" + otherSecret, windows, "\ufeff" + windows, secret + "\r" + otherSecret + "\r",
		"\n " + secret + " \t\n\n" + otherSecret + "\u00a0\n\n",
		must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)),
		must(unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(windows)),
	} {
		if got, err := parseSecrets([]byte(content)); !slices.Equal(got, []string{secret, otherSecret}) {
			t.Errorf("%q gives %q and the error %v", content, got, err)
		}
	}
}

func refusedAtTheStart(t *testing.T, s Settings, want string) {
	t.Helper()
	_, err := NewCredentials(s)
	if !errors.Is(err, errs.InvalidArgument) || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), secret[:8]) {
		t.Errorf("got %v, want %q and no secret", err, want)
	}
}

func TestABadFileIsRefusedAtTheStart(t *testing.T) {
	path := filepath.Join(t.TempDir(), "secrets")
	for content, want := range map[string]string{
		" \n":                                     "it is empty",
		secret + "\r\n" + secret[:15]:             "line 2 is too short",
		secret + " " + otherSecret:                "line 1 must be one secret",
		"#rotated-every-single-month\n" + secret:  "line 1 must be one secret",
		secret + "\xff\x00":                       "printable ASCII",
		strings.Repeat(secret+"\n", MaxSecrets+1): "more than 8 secrets",
		strings.Repeat(secret, 1025):              "more than 16384 bytes",
	} {
		must(0, os.WriteFile(path, []byte(content), 0o600))
		refusedAtTheStart(t, Settings{SecretFile: path}, want)
	}
	refusedAtTheStart(t, Settings{SecretFile: secret}, "the secret file cannot be used")
	refusedAtTheStart(t, Settings{SecretFile: t.TempDir()}, "not a regular file")
	refusedAtTheStart(t, Settings{Secret: secret, SecretFile: path}, "give only one")
}

func TestAFileThatGoesBadLeavesTheLastGoodSecrets(t *testing.T) {
	const long = otherSecret + otherSecret
	h := newHolder(t, secret+"\n"+long, Settings{})
	ring := h.keyring()
	for _, spoil := range []func(){
		func() {}, func() { h.write(long[:20]) }, func() { h.write("") }, func() { os.Remove(h.path) },
	} {
		spoil()
		for range 2 {
			if h.keyring() != ring {
				t.Fatal("the keys were derived again")
			}
		}
	}
	if len(h.warnings) != 1 {
		t.Fatalf("%d warnings", len(h.warnings))
	}
	if got := <-h.warnings; !strings.Contains(got, "middle of a secret") || strings.Contains(got, otherSecret) {
		t.Errorf("the warning is %q", got)
	}
	if h.write(long); !slices.Equal(h.Keys(), keysOf(long)) {
		t.Error("the mended file is not in force")
	}
}

func TestContentCountsOnlyOnceItHasSettled(t *testing.T) {
	f := must(openSecretFile(newHolder(t, secret+otherSecret, Settings{}).path, nil))
	if got := must(f.settle([]byte(secret))); string(got) != secret+otherSecret {
		t.Errorf("a read that caught half of the file settles as %q", got)
	}
}

func TestOnlyRefusalsAreWarnings(t *testing.T) {
	ours := certified()
	untrusted, anonymous := certified(), ours.Clone()
	untrusted.RootCAs = ours.RootCAs
	anonymous.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return new(tls.Certificate), nil }
	dials := func(s Settings, to uint64) func(string) {
		return func(addr string) {
			must(NewCredentials(s)).Dial(context.Background(), addr, Request{Purpose: Bulk, To: to})
		}
	}
	sends := func(text []byte) func(string) {
		return func(addr string) {
			conn := must(net.Dial("tcp", addr))
			defer conn.Close()
			conn.Write(text)
		}
	}
	future := newOpening(modePinned)
	future[len(magic)+1]++
	for name, c := range map[string]struct {
		server Settings
		client func(addr string)
		warns  bool
	}{
		"wrong secret":            {Settings{Secret: secret}, dials(Settings{Secret: otherSecret}, 0), true},
		"wrong secret, plaintext": {Settings{Secret: secret, Plaintext: true}, dials(Settings{Secret: otherSecret, Plaintext: true}, 0), true},
		"refused certificate":     {Settings{TLS: ours}, dials(Settings{TLS: untrusted}, 0), true},
		"no certificate":          {Settings{TLS: ours}, dials(Settings{TLS: anonymous}, 0), true},
		"another version":         {Settings{Secret: secret}, sends(future[:]), true},
		"TCP probe":               {Settings{Secret: secret}, sends(nil), false},
		"HTTP probe":              {Settings{Secret: secret}, sends([]byte("GET / HTTP/1.1\r\n\r\n")), false},
		"an earlier process":      {Settings{Secret: secret}, dials(Settings{Secret: secret}, 1), false},
	} {
		log := make(records, 100)
		l := must(must(NewCredentials(c.server)).Listen(t.Context(), "127.0.0.1:0", log.logger(slog.LevelDebug)))
		l.Serve()
		c.client(l.Addr().String())
		got := <-log
		if strings.Contains(got, "level=WARN") != c.warns || !strings.Contains(got, "from=127.0.0.1:") {
			t.Errorf("%s: logged %q", name, got)
		}
		c.client(l.Addr().String())
		l.Close()
		if len(log) > 0 && strings.Contains(<-log, "level=WARN") {
			t.Errorf("%s: a second warning at once", name)
		}
	}
}

func TestKeysAreNeverShown(t *testing.T) {
	if got := fmt.Sprintf("%v %#v %x", keysOf(secret), keysOf(secret)[0], keysOf(secret)[0]); got != "[key] key key" {
		t.Errorf("got %q", got)
	}
}
