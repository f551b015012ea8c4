// Package seal keeps the functions named Internal to this module.
//
// A public package that its siblings must reach has one such function, in
// internal.go. It takes a [Key], and its result has ordinary, typed methods.
package seal

// A Key is the argument of Internal. No other module can name its type, nor
// write another with the same unexported field.
type Key struct{ _ struct{} }
