// Package control carries actors' messages between processes, on gRPC streams
// over the connections of package secure. It knows nothing of membership.
//
// A [Link] delivers its messages in order and drops none, until it ends for
// good. Whatever goes wrong with one message ends its link, and only that link.
// It sends no heartbeats: whoever needs to notice a frozen peer sends their own.
package control
