// Package round decides the fate of collective rounds: which calls meet,
// whether they agree, and who is told what when one fails.
//
// A Table is a pure state machine. It has no goroutine, lock or clock, and it
// never reads a buffer: events go in as method calls, and decisions come out
// through Effects. So a test can choose every order of events.
package round
