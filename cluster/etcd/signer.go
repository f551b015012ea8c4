package etcd

import (
	"crypto/hmac"
	"encoding/json"
	"errors"
	"slices"
	"sync"

	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/troupe-engine/troupe/cluster/internal/secure"
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/membership"
)

const (
	// format is part of every signature, so that another layout's values are refused.
	format = "etcd 2"
	// maxSignatures leaves room for as many removed secrets as current ones.
	maxSignatures = 2 * secure.MaxSecrets
)

var errMalformed = errors.New("it is damaged or belongs to another job")

// A value is JSON, then a signature for each of its writer's keys, then their number.
// So any two processes that have a secret in common can read each other's values.
type value struct {
	key              string
	data, signatures []byte
}

func sign(keys []secure.Key, key string, data []byte) []byte {
	v := value{key: key, data: data}
	for _, k := range keys {
		v.signatures = append(v.signatures, v.signature(k)...)
	}
	return slices.Concat(v.data, v.signatures, []byte{byte(len(keys))})
}

// parseValue gives a value with no signatures if kv has another layout.
func parseValue(kv *mvccpb.KeyValue) value {
	end := len(kv.Value) - 1
	if end < 0 || kv.Value[end] > maxSignatures {
		return value{}
	}
	size := end - int(kv.Value[end])*secure.SignatureSize
	if size < 0 {
		return value{}
	}
	return value{string(kv.Key), kv.Value[:size], kv.Value[size:end]}
}

func (v value) signature(k secure.Key) []byte {
	return k.Sign(format, slices.Concat([]byte(v.key), []byte{0}, v.data))
}

func (v value) signedBy(keys ...secure.Key) bool {
	for _, k := range keys {
		want := v.signature(k)
		for got := range slices.Chunk(v.signatures, secure.SignatureSize) {
			if hmac.Equal(got, want) {
				return true
			}
		}
	}
	return false
}

// connectsWith reports whether the process whose alive key is v, and one with these
// keys, each accept the other's first secret, as a handshake needs.
func (v value) connectsWith(keys []secure.Key) bool {
	first := v
	first.signatures = v.signatures[:min(len(v.signatures), secure.SignatureSize)]
	return first.signedBy(keys...) && v.signedBy(keys[0])
}

// A signer chooses the keys with which this process signs and verifies.
//
// Every process must be able to verify every entry. So a secret that has left the file
// stays in use while some process's alive key, which is signed as its entries are, shows
// none of the current ones. A wrong file in one process then does not end the job.
type signer struct {
	current func() []secure.Key
	self    membership.ID

	mu       sync.Mutex
	alive    map[membership.ID]value
	accepted []secure.Key
}

func newSigner(current func() []secure.Key, self membership.ID) *signer {
	return &signer{current: current, self: self, alive: map[membership.ID]value{}}
}

func (s *signer) remember(id membership.ID, alive *mvccpb.KeyValue) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.alive[id] = parseValue(alive)
}

func (s *signer) forget(id membership.ID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.alive, id)
}

// keys looks at the secrets again, and returns the keys to sign with.
func (s *signer) keys() []secure.Key {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.refresh()
}

func (s *signer) refresh() (signing []secure.Key) {
	current := s.current()
	signing = slices.Clone(current)
	var shown []secure.Key // a newcomer may rely on these until this process's alive key drops them
	for _, k := range s.accepted {
		switch {
		case slices.Contains(current, k):
		case len(signing) < maxSignatures && s.needed(k, current):
			signing = append(signing, k)
		case s.alive[s.self].signedBy(k):
			shown = append(shown, k)
		}
	}
	s.accepted = slices.Concat(signing, shown)
	return signing
}

func (s *signer) needed(removed secure.Key, current []secure.Key) bool {
	for _, v := range s.alive {
		if v.signedBy(removed) && !v.signedBy(current...) {
			return true
		}
	}
	return false
}

func (s *signer) accepts(v value) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if v.signedBy(s.accepted...) {
		return true
	}
	s.refresh()
	return v.signedBy(s.accepted...)
}

// read decodes a value that a process of this job wrote. The error matches errMalformed
// if no process could take it for one, whatever its secrets.
func (s *signer) read(kv *mvccpb.KeyValue, into any) error {
	v := parseValue(kv)
	if len(v.signatures) > 0 && json.Valid(v.data) {
		if !s.accepts(v) {
			return errs.New(errs.FailedPrecondition, "the key %q is signed with no secret that this process has: "+
				"the secret is wrong, or a rotation dropped the old one before the job had signed its keys again", kv.Key)
		}
		if json.Unmarshal(v.data, into) == nil {
			return nil
		}
	}
	return errs.New(errs.FailedPrecondition, "the key %q: %w", kv.Key, errMalformed)
}
