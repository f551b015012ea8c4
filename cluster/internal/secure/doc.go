// Package secure makes authenticated connections between processes, and knows
// nothing of what they carry.
//
// A handshake has three parts. Both ends send an opening with the protocol's
// version, a mode and a nonce. Unless the mode is plain, TLS 1.3 follows. Then
// the client sends a request and the server its answer; in plain mode each ends
// with an HMAC of all that was said before.
package secure
