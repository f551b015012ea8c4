//go:build !race

package spin

// Slowdown is roughly how many times as long an atomic load takes in this build.
const Slowdown = 1
