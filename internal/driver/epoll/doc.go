// Package epoll is the Linux driver. Importing it registers it, on Linux only.
//
// A socket is registered once, edge-triggered, and its readiness is remembered
// here. Pausing, resuming and waiting for room therefore cost no system call,
// and a request costs one read and one write.
package epoll
