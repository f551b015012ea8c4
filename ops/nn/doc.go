// Package nn has named parameters, and the usual layers of a neural network.
//
// A parameter is a float32 [ops.Variable] that a [Params] has made, named and filled.
// A layer is a struct of parameters, whose Apply issues ops to any dispatcher. A model
// is a struct of layers that you write. Names and layouts are PyTorch's, so a model's
// variables can be restored from its state dict. Package optim trains them.
//
// Mistakes ride in the variables' handles, as those of ops do.
package nn
