package secure

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/wiring/peerwait"
)

// MinSecret is the length of the shortest secret, in bytes.
const MinSecret = 16

// ErrWrongSecret refuses a peer that does not hold this process's secret.
var ErrWrongSecret = errs.Invalid("wrong secret: the two processes do not share the same one")

// Settings say what a process proves itself with.
type Settings struct {
	Secret, SecretFile string       // at most one of them
	TLS                *tls.Config  // if set, TLS uses it, and not a key derived from a secret
	Plaintext          bool         // Bulk connections are authenticated but not encrypted
	Logger             *slog.Logger // for news of SecretFile
}

// Credentials prove that a process belongs, and check that its peers do.
type Credentials struct {
	keyring   func() *keyring // the one in force now
	own       *tls.Config     // nil without certificates
	tlsMode   mode
	plaintext bool

	handshakeLimit time.Duration // at either end
}

// NewCredentials checks s, and reads its file for the first time.
func NewCredentials(s Settings) (c *Credentials, err error) {
	switch none := s.Secret == "" && s.SecretFile == ""; {
	case none && s.TLS == nil:
		return nil, errs.Invalid("there is no secret: give every process the same %d or more random bytes", MinSecret)
	case none && s.Plaintext:
		return nil, errs.Invalid("unencrypted rounds need a secret, since certificates cannot authenticate them")
	case s.Secret != "" && s.SecretFile != "":
		return nil, errs.Invalid("both Secret and SecretFile are set: give only one")
	case s.Secret != "" && len(s.Secret) < MinSecret:
		return nil, errs.Invalid("the secret is too short: it needs at least %d random bytes", MinSecret)
	}
	c = &Credentials{tlsMode: modePinned, plaintext: s.Plaintext, handshakeLimit: peerwait.ConnectLimit(0)}
	if s.TLS != nil {
		c.tlsMode = modeCertificates
		if c.own, err = checkedCopy(s.TLS); err != nil {
			return nil, err
		}
	}
	if s.SecretFile != "" {
		file, err := openSecretFile(s.SecretFile, s.Logger)
		if err != nil {
			return nil, err
		}
		c.keyring = file.keyring
		return c, nil
	}
	ring, err := newKeyring(withoutSpace(s.Secret))
	if err != nil {
		return nil, err
	}
	c.keyring = func() *keyring { return ring }
	return c, nil
}

// withoutSpace drops what a file leaves around a secret. A secret that would then be
// too short is raw bytes, some of which happen to be space.
func withoutSpace(secret string) string {
	if trimmed := strings.TrimSpace(strings.TrimPrefix(secret, "\ufeff")); len(trimmed) >= MinSecret {
		return trimmed
	}
	return secret
}

func checkedCopy(own *tls.Config) (*tls.Config, error) {
	switch {
	case len(own.Certificates) == 0 && (own.GetCertificate == nil || own.GetClientCertificate == nil):
		return nil, errs.Invalid("the TLS configuration has no certificate for this process")
	case own.RootCAs == nil:
		return nil, errs.Invalid("the TLS configuration has no RootCAs: the system's would admit anyone with a public certificate")
	case own.InsecureSkipVerify:
		return nil, errs.Invalid("the TLS configuration sets InsecureSkipVerify, but peers must be verified")
	case own.GetConfigForClient != nil:
		return nil, errs.Invalid("the TLS configuration sets GetConfigForClient, which could turn verification off")
	}
	config := own.Clone()
	config.ClientAuth = tls.RequireAndVerifyClientCert
	config.ClientCAs = cmp.Or(config.ClientCAs, config.RootCAs)
	return withTLS13(config), nil
}

func withTLS13(config *tls.Config) *tls.Config {
	config.MinVersion, config.MaxVersion = tls.VersionTLS13, tls.VersionTLS13
	config.SessionTicketsDisabled = true
	config.DynamicRecordSizingDisabled = true
	return config
}

// WithHeartbeatLimit returns credentials whose handshakes wait for a frozen peer for as
// long as its heartbeats do. They are not for a first contact, whose address may be wrong.
func (c *Credentials) WithHeartbeatLimit(limit time.Duration) *Credentials {
	longer := *c
	longer.handshakeLimit = peerwait.ConnectLimit(limit)
	return &longer
}

// Keys returns a key for each secret that is in force now. Do not change the slice.
func (c *Credentials) Keys() []Key { return c.keyring().keys }

// Format hides the keys from every verb.
func (c *Credentials) Format(f fmt.State, _ rune) { fmt.Fprint(f, "credentials") }

func (c *Credentials) modeFor(p Purpose) mode {
	if p == Bulk && c.plaintext {
		return modePlain
	}
	return c.tlsMode
}
