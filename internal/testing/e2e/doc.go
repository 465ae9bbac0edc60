// Package e2e tests whole servers: one site with every kind of handler meets clients of
// every protocol, some of which misbehave. It does so on the simulator, and in a soak on real sockets.
package e2e
