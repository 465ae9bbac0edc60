// Package proc starts servers on a chosen core and reads what they consume.
//
// [Start] runs a command and waits for it to announce its listeners. The
// [Server] then reports its CPU time and resident memory until [Server.Stop].
// A server is only ever ended by its own process id, and the kernel ends it if
// this process dies first. The package is empty except on Linux.
package proc
