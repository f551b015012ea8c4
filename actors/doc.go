// Package actors describes the engine's actors.
//
// An actor owns some state and handles one message at a time, so the state needs
// no lock. Each device and each group of ranks is one, and a replica of a parallel
// device is a device. A panic fails only the message that caused it, as the example
// shows.
//
// The engine starts and stops its actors, so the package exports nothing. Their
// mailbox and workers are in package actors/mailbox.
package actors
