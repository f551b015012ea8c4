package secure

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/big"
	"net"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
	"github.com/troupe-engine/troupe/internal/wiring/peerwait"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.Cleanup(testenv.Exit)) }

const secret, otherSecret = "0123456789abcdef", "fedcba9876543210"

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func shared(secret string, plaintext bool) *Credentials {
	return must(NewCredentials(Settings{Secret: secret, Plaintext: plaintext}))
}

// certified returns a configuration with a new certificate for loopback, which trusts itself.
func certified() *tls.Config {
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), NotAfter: time.Now().Add(time.Hour),
		IPAddresses: []net.IP{{127, 0, 0, 1}}, DNSNames: []string{"job.test"},
	}
	der := must(x509.CreateCertificate(rand.Reader, template, template, public, private))
	roots := x509.NewCertPool()
	roots.AddCert(must(x509.ParseCertificate(der)))
	return &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private}}, RootCAs: roots}
}

// echo serves connections that send their detail, and then all that they get.
func echo(t *testing.T, c *Credentials) *Listener {
	l := must(c.Listen(t.Context(), "127.0.0.1:0", slog.New(slog.DiscardHandler)))
	for _, p := range []Purpose{Messages, Bulk} {
		l.Handle(p, func(c *Conn, detail []byte) {
			defer c.Close()
			c.Write(detail)
			io.Copy(c, c)
		})
	}
	l.Serve()
	t.Cleanup(l.Close)
	return l
}

type tap struct {
	io.ReadWriter
	written bytes.Buffer
}

func (t *tap) Write(p []byte) (int, error) {
	t.written.Write(p)
	return t.ReadWriter.Write(p)
}

func TestOnlyBulkConnectionsMayBeUnencrypted(t *testing.T) {
	for name, c := range map[string]*Credentials{
		"secret": shared(secret, false), "secret, plaintext": shared(secret, true),
		"certificates":            must(NewCredentials(Settings{TLS: certified()})),
		"certificates, plaintext": must(NewCredentials(Settings{Secret: secret, TLS: certified(), Plaintext: true})),
	} {
		l := echo(t, c)
		for _, purpose := range []Purpose{Messages, Bulk} {
			conn, err := c.Dial(t.Context(), l.Addr().String(), Request{purpose, l.ID(), []byte("detail ")})
			if err != nil {
				t.Fatalf("%s: %v", name, err)
			}
			records := &tap{ReadWriter: conn.Raw()}
			conn.Redirect(records)
			conn.Write([]byte("payload"))
			got := make([]byte, 14)
			io.ReadFull(conn, got)
			conn.Close()
			encrypted := records.written.Len() > 0 && !strings.Contains(records.written.String(), "payload")
			want := purpose != Bulk || !c.plaintext
			if string(got) != "detail payload" || encrypted != want || conn.Encrypted() != want {
				t.Errorf("%s, purpose %d: got %q, encrypted %t", name, purpose, got, encrypted)
			}
			if secured, ok := conn.Conn.(*tls.Conn); ok && secured.ConnectionState().Version != tls.VersionTLS13 {
				t.Errorf("%s: the version is not TLS 1.3", name)
			}
		}
	}
}

func TestARefusalSaysWhy(t *testing.T) {
	ours := certified()
	own := func(c *tls.Config) *Credentials { return must(NewCredentials(Settings{TLS: c})) }
	untrusted, misnamed := certified(), ours.Clone()
	untrusted.RootCAs, misnamed.ServerName = ours.RootCAs, "other.test"
	downgrading := shared(secret, true)
	for _, c := range []struct {
		server, client *Credentials
		request        Request
		want           string
	}{
		{shared(secret, false), shared(otherSecret, false), Request{Purpose: Bulk}, "wrong secret"},
		{shared(secret, true), shared(otherSecret, true), Request{Purpose: Bulk}, "wrong secret"},
		{shared(secret, false), downgrading, Request{Purpose: Bulk}, "this process no encryption"},
		{shared(secret, true), shared(secret, false), Request{Purpose: Bulk}, "no connection of this kind"},
		{shared(secret, false), shared(secret, false), Request{Purpose: 99}, "no connection of this kind"},
		{shared(secret, false), shared(secret, false), Request{Purpose: Watch, To: 1}, "another process"},
		{own(ours), shared(secret, false), Request{Purpose: Bulk}, "the peer uses TLS with certificates"},
		{own(ours), own(certified()), Request{Purpose: Bulk}, "the peer's certificate is refused"},
		{own(ours), own(misnamed), Request{Purpose: Bulk}, "not other.test"},
		{own(ours), own(untrusted), Request{Purpose: Bulk}, "the peer refused this process's credentials"},
	} {
		_, err := c.client.Dial(t.Context(), echo(t, c.server).Addr().String(), c.request)
		stranger := c.request.To != 0 // which alone shows that the process meant has stopped
		if Absent(err) != stranger || errors.Is(err, errs.InvalidArgument) == stranger || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want a final error that says %q", err, c.want)
		}
	}
}

func TestTheServerChecksThePinToo(t *testing.T) {
	careless := shared(otherSecret, false)
	careless.keyring().pinned.VerifyConnection = nil
	_, err := careless.Dial(t.Context(), echo(t, shared(secret, false)).Addr().String(), Request{Purpose: Messages})
	if !errors.Is(err, errs.InvalidArgument) {
		t.Errorf("got %v, want a refusal", err)
	}
}

func TestUnsafeCredentialsAreRefused(t *testing.T) {
	for want, edit := range map[string]func(*tls.Config){
		"no certificate":     func(c *tls.Config) { c.Certificates = nil },
		"no RootCAs":         func(c *tls.Config) { c.RootCAs = nil },
		"InsecureSkipVerify": func(c *tls.Config) { c.InsecureSkipVerify = true },
		"need a secret":      func(*tls.Config) {},
	} {
		config := certified()
		edit(config)
		if _, err := NewCredentials(Settings{TLS: config, Plaintext: want == "need a secret"}); !errors.Is(err, errs.InvalidArgument) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestABadClientEndsOnlyItsOwnConnection(t *testing.T) {
	c := shared(secret, true)
	l := echo(t, c)
	addr := l.Addr().String()
	silent := must(net.Dial("tcp", addr))
	defer silent.Close()
	plain, pinned, future := newOpening(modePlain), newOpening(modePinned), newOpening(modePinned)
	future[len(magic)+1]++
	for _, sent := range [][]byte{[]byte("GET / HTTP/1.1\r\n\r\n"), future[:], append(plain[:], 0xff, 0xff), append(pinned[:], "not TLS at all"...)} {
		conn := must(net.Dial("tcp", addr))
		conn.Write(sent)
		conn.SetReadDeadline(time.Now().Add(peerwait.ConnectLimit(0) / 2))
		if _, err := io.ReadAll(conn); err != nil {
			t.Errorf("after %q: %v", sent, err)
		}
		conn.Close()
	}
	must(c.Dial(t.Context(), addr, Request{Purpose: Bulk})).Close()
	if err := future.agrees(modePinned); !strings.Contains(fmt.Sprint(err), fmt.Sprintf("version %d of the protocol, and this process version %d", version+1, version)) {
		t.Errorf("another version gives %v", err)
	}
}

func TestSilentClientsCannotKeepOthersOut(t *testing.T) {
	c := shared(secret, false)
	addr := echo(t, c).Addr().String()
	var silent []net.Conn
	for range maxHandshakes {
		silent = append(silent, must(net.Dial("tcp", addr)))
		defer silent[len(silent)-1].Close()
	}
	must(c.Dial(t.Context(), addr, Request{Purpose: Watch})).Close()
	if _, err := silent[0].Read(make([]byte, 1)); err != io.EOF {
		t.Errorf("the oldest silent client reads %v", err)
	}
}

func TestSilenceIsNoProofOfAbsence(t *testing.T) {
	c := shared(secret, false)
	l := must(net.Listen("tcp", "127.0.0.1:0"))
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if _, err := c.Dial(ctx, l.Addr().String(), Request{Purpose: Watch}); Absent(err) || !errors.Is(err, errs.Unavailable) {
		t.Errorf("a silent server gives %v", err)
	}
	l.Close()
	if _, err := c.Dial(t.Context(), l.Addr().String(), Request{Purpose: Watch}); !Absent(err) {
		t.Errorf("a closed port gives %v", err)
	}
}

// A script is a peer that says fixed bytes.
type script struct {
	net.Conn
	says *bytes.Reader
}

func (s script) Read(p []byte) (int, error)     { return s.says.Read(p) }
func (script) Write(p []byte) (int, error)      { return len(p), nil }
func (script) SetWriteDeadline(time.Time) error { return nil }
func (script) Close() error                     { return nil }

type recorder struct {
	net.Conn
	*tap
}

func (r recorder) Read(p []byte) (int, error)  { return r.tap.Read(p) }
func (r recorder) Write(p []byte) (int, error) { return r.tap.Write(p) }

// Fixed bytes never pass, since each end picks a new nonce. The seeds are both
// sides of real handshakes.
func FuzzHandshake(f *testing.F) {
	c := shared(secret, true)
	yes := func(Request) byte { return answerYes }
	for _, purpose := range []Purpose{Messages, Bulk} {
		a, b := net.Pipe()
		client, server := recorder{a, &tap{ReadWriter: a}}, recorder{b, &tap{ReadWriter: b}}
		welcomed := make(chan error)
		go func() {
			_, _, err := c.welcome(server, yes)
			welcomed <- err
		}()
		_, err := c.greet(client, "", Request{Purpose: purpose})
		if err = errors.Join(err, <-welcomed); err != nil {
			f.Fatal(err)
		}
		f.Add(client.written.Bytes())
		f.Add(server.written.Bytes())
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if _, _, err := c.welcome(script{says: bytes.NewReader(data)}, yes); err == nil {
			t.Error("the server was satisfied")
		}
		for _, purpose := range []Purpose{Messages, Bulk} {
			if _, err := c.greet(script{says: bytes.NewReader(data)}, "", Request{Purpose: purpose}); err == nil {
				t.Error("the client was satisfied")
			}
		}
		if r, err := parseRequest(data); err == nil && !bytes.Equal(r.encode(), data) {
			t.Errorf("the request %+v encodes differently", r)
		}
	})
}
