package groups

import "context"

type workKey struct{}

// WithWork marks the calls that are made under ctx, in the group of that network, as
// those of Elastic's work.
func WithWork(ctx context.Context, network Network) context.Context {
	return context.WithValue(ctx, workKey{}, network)
}

// InWork reports whether ctx has that mark.
func InWork(ctx context.Context, network Network) bool { return ctx.Value(workKey{}) == network }
