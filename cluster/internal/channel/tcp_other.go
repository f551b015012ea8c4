//go:build !linux

package channel

func systemKinds() []Kind { return nil }
