// Package release tests what a user meets outside the code: the manual, and
// what an import brings into a program.
package release
