// Package accuracy holds only tests. They run every built-in op that takes floats,
// and its gradient, in every float type, on the values at which arithmetic goes
// wrong, and compare the results with a model that has 160 bits.
//
// An op that has no case here fails the tests. For a longer search, pass
// -accuracy.effort=20, and vary -accuracy.seed.
package accuracy
