// Package wire is the gRPC service under package transport.
package wire

//go:generate go -C ../../../../internal/tools tool genproto ../.. cluster/internal/control/wire/wire.proto
