// Package optim trains variables by gradient descent.
//
// [New] takes the variables and a [Config]. [Optimizer.Step] then takes a function that
// computes losses, and moves the variables to lower their mean. A step changes every
// variable and all of the optimiser's state, or nothing. It runs op by op on a stream,
// or inside graph.Trace, on any number of replicas and processes.
package optim
