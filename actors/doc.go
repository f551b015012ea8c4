// Package actors is the home of the engine's actors.
//
// An actor owns some state and handles one message at a time, so the state needs
// no lock. Each device, each replica of a parallel device and each group of ranks
// is one. A panic fails only the message that caused it, as the example shows.
//
// The engine starts and stops its actors, so the package exports nothing. Their
// mailbox and workers are in package actors/mailbox.
package actors
