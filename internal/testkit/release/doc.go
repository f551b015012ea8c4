// Package release tests what no single package can: that the manual is true to
// the code, that the layout keeps its rules, and what an import brings into a program.
package release
