package secure

import (
	"cmp"
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"math/big"

	"github.com/troupe-engine/troupe/internal/errs"
)

// MinSecret is the length of the shortest secret, in bytes.
const MinSecret = 16

// ErrWrongSecret refuses a peer that does not hold this process's secret.
var ErrWrongSecret = errs.Invalid("wrong secret: the two processes do not share the same one")

// Credentials prove that a process belongs, and check that its peers do.
type Credentials struct {
	tls       *tls.Config
	tlsMode   mode
	plaintext bool
	signKey   []byte
}

// NewCredentials uses the certificates in own, or else a key derived from
// secret. With plaintext, Bulk connections are authenticated but not encrypted.
func NewCredentials(secret string, own *tls.Config, plaintext bool) (*Credentials, error) {
	switch {
	case secret == "" && own == nil:
		return nil, errs.Invalid("there is no secret: give every process the same %d or more random bytes", MinSecret)
	case secret == "" && plaintext:
		return nil, errs.Invalid("unencrypted rounds need a secret, since certificates cannot authenticate them")
	case secret != "" && len(secret) < MinSecret:
		return nil, errs.Invalid("the secret is too short: it needs at least %d random bytes", MinSecret)
	}
	const keySize = 32
	keys, err := hkdf.Key(sha256.New, []byte(secret), nil, "troupe cluster keys 1", ed25519.SeedSize+keySize)
	if err != nil {
		return nil, fmt.Errorf("deriving keys: %w", err)
	}
	c := &Credentials{plaintext: plaintext, signKey: keys[ed25519.SeedSize:]}
	if own != nil {
		c.tlsMode = modeCertificates
		c.tls, err = checkedCopy(own)
	} else {
		c.tlsMode = modePinned
		c.tls, err = pinned(ed25519.NewKeyFromSeed(keys[:ed25519.SeedSize]))
	}
	if err != nil {
		return nil, err
	}
	c.tls.MinVersion, c.tls.MaxVersion = tls.VersionTLS13, tls.VersionTLS13
	c.tls.SessionTicketsDisabled = true
	c.tls.DynamicRecordSizingDisabled = true
	return c, nil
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
	return config, nil
}

// pinned trusts only a peer that holds key too.
func pinned(key ed25519.PrivateKey) (*tls.Config, error) {
	public := key.Public().(ed25519.PublicKey)
	template := &x509.Certificate{SerialNumber: big.NewInt(1)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, key)
	if err != nil {
		return nil, fmt.Errorf("making a certificate: %w", err)
	}
	return &tls.Config{
		Certificates:       []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: key}},
		ClientAuth:         tls.RequireAnyClientCert,
		InsecureSkipVerify: true, // the pin below replaces names, dates and chains
		VerifyConnection: func(state tls.ConnectionState) error {
			if len(state.PeerCertificates) == 0 || !public.Equal(state.PeerCertificates[0].PublicKey) {
				return ErrWrongSecret
			}
			return nil
		},
	}, nil
}

// SignatureSize is the length of what Sign returns.
const SignatureSize = sha256.Size

// Sign returns an HMAC of data. label, which holds no zero byte, keeps a
// signature made for one use from serving another.
func (c *Credentials) Sign(label string, data []byte) []byte {
	mac := hmac.New(sha256.New, c.signKey)
	mac.Write(append([]byte(label), 0))
	mac.Write(data)
	return mac.Sum(nil)
}

// Format hides the keys from every verb.
func (c *Credentials) Format(f fmt.State, _ rune) { fmt.Fprint(f, "credentials") }

func (c *Credentials) modeFor(p Purpose) mode {
	if p == Bulk && c.plaintext {
		return modePlain
	}
	return c.tlsMode
}
