// Package logging is a custom device that runs ops on the CPU and logs what
// passes through it. It uses only the public API, so it is also the model for a
// device of your own.
//
//	err := eng.AddDevice("LOG:0", logging.New(slog.Default()))
//	s := eng.Stream(ctx).On("LOG:0")
//
// It logs types and shapes, and the elements of no input or output.
package logging
