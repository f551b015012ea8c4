// Package names holds only a test of the names of the built-in ops. It needs a process
// of its own, since it registers other ops in their place.
package names
