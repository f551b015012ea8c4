package secure

import (
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"math/big"
	"slices"
)

// SignatureSize is the length of what Sign returns.
const SignatureSize = sha256.Size

// A Key signs for one secret. Keys of the same secret are equal.
type Key struct{ mac [32]byte }

// Sign returns an HMAC of data. label, which holds no zero byte, keeps a
// signature made for one use from serving another.
func (k Key) Sign(label string, data []byte) []byte {
	mac := hmac.New(sha256.New, k.mac[:])
	mac.Write(append([]byte(label), 0))
	mac.Write(data)
	return mac.Sum(nil)
}

// Format hides the key from every verb.
func (Key) Format(f fmt.State, _ rune) { fmt.Fprint(f, "key") }

// A keyring is all that is derived from a list of secrets. It never changes.
type keyring struct {
	keys   []Key
	pinned *tls.Config // proves the first secret, and accepts any
}

func newKeyring(secrets ...string) (*keyring, error) {
	r := new(keyring)
	var identities []ed25519.PrivateKey
	for _, secret := range secrets {
		var key Key
		derived, err := hkdf.Key(sha256.New, []byte(secret), nil, "troupe cluster keys 1", ed25519.SeedSize+len(key.mac))
		if err != nil {
			return nil, fmt.Errorf("deriving keys: %w", err)
		}
		copy(key.mac[:], derived[ed25519.SeedSize:])
		r.keys, identities = append(r.keys, key), append(identities, ed25519.NewKeyFromSeed(derived[:ed25519.SeedSize]))
	}
	var err error
	r.pinned, err = pinned(identities)
	return r, err
}

// pinned shows the first of keys, and trusts only a peer that holds one of them.
func pinned(keys []ed25519.PrivateKey) (*tls.Config, error) {
	template := &x509.Certificate{SerialNumber: big.NewInt(1)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, keys[0].Public(), keys[0])
	if err != nil {
		return nil, fmt.Errorf("making a certificate: %w", err)
	}
	return withTLS13(&tls.Config{
		Certificates:       []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: keys[0]}},
		ClientAuth:         tls.RequireAnyClientCert,
		InsecureSkipVerify: true, // the pin below replaces names, dates and chains
		VerifyConnection: func(state tls.ConnectionState) error {
			if len(state.PeerCertificates) == 0 || !slices.ContainsFunc(keys, func(key ed25519.PrivateKey) bool {
				return key.Public().(ed25519.PublicKey).Equal(state.PeerCertificates[0].PublicKey)
			}) {
				return ErrWrongSecret
			}
			return nil
		},
	}), nil
}

func (r *keyring) accepts(label string, data, signature []byte) bool {
	return slices.ContainsFunc(r.keys, func(k Key) bool { return hmac.Equal(signature, k.Sign(label, data)) })
}
