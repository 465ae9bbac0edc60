// Package epoll is the Linux driver.
//
// A socket is registered once, edge-triggered, and its readiness is remembered
// here. Pausing, resuming and waiting for room therefore cost no system call,
// and a request costs one read and one write. Connections that are ready together
// are read together and written to together, each with one call to an io_uring
// where the system allows one.
package epoll
