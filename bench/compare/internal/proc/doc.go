// Package proc starts servers on a chosen core and reads what they consume.
//
// [Start] runs a command and waits for it to announce its listeners. The
// [Server] then reports its CPU time and memory, summed over all its processes,
// until [Server.Stop]. Each is only ever ended by its own process id, and the kernel
// ends the first if this process dies before it. The package is empty except on Linux.
package proc
