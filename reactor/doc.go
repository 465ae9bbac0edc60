// Package reactor joins a [scheduler.Loop] to the network. Most programs use it
// through package server; use it directly to dial out from a handler, or to
// build a server on one loop.
//
// # Connections
//
// A [Conn] calls its [Handler] as bytes arrive. [Conn.Write] never blocks: it
// queues a copy, and the queue is sent before the loop next polls, so several
// writes cost one system call. A short reply leaves with those of other connections,
// so it can wait for one slow callback of theirs. [Conn.Flush] sends it at once.
//
// A write reports false once the queue passes the high watermark. Stop then, and
// go on in [Handler.OnDrain] or after [Conn.WaitDrain]. Meanwhile an accepted
// connection stops reading, so a client that sends and never reads gains nothing.
// A dialled one keeps reading, or two such peers would deadlock.
//
// [Conn.Close] sends what is queued, then FIN, then waits a little for the
// peer's FIN. [Conn.Abort] drops everything at once. Either way
// [Handler.OnClose] follows exactly once, and says whether anything was lost.
//
// For a task, [Conn.Stream] and [Loop.DialStream] make a connection a stream of
// package backpressure, as [OpenFile] and [CreateFile] do for files.
//
// # UDP
//
// [Loop.DialUDP] and [Loop.ListenUDP] return a [UDPConn], which sends datagrams in
// batches, and awaits them or passes them to a callback.
//
// # TLS
//
// [Conn.AcceptTLS] and [Loop.DialTLS] run a handshake away from the loop. After it
// the connection is used like any other, and holds no goroutine.
//
// # Child processes
//
// [Spawn] starts a command with its input and output as streams, and [Output]
// collects what one writes. [Fork] adds a channel of messages to a Go program
// that calls [Parent]. A child is killed when its task is cancelled or ends.
//
// # Addresses
//
// An address is "host:port", ":port" or a bare port (both mean every IPv4 and
// IPv6 interface), "[::1]:port" or "unix:PATH". Port 0 picks a free port.
//
// Under systemd's socket activation, a listener takes the socket that was passed for
// its address, in place of binding it. "systemd:NAME" asks for one by its
// FileDescriptorName. Each socket is taken once, in the order of its unit.
//
// # Goroutines
//
// Everything here is loop-only unless it says otherwise. Other goroutines can
// write to a [Conn] and close it, and otherwise use [scheduler.Loop.Post].
package reactor
