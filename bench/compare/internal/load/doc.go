// Package load holds the clients that the benchmarks aim at a server. They
// take only a port, and connect only to 127.0.0.1.
//
// [Run] is a closed loop: each connection sends a batch of requests, checks
// every byte of the replies, and sends again. A [Client] keeps its connections
// from one such run to the next, and can do several jobs at once while it reads
// event streams. [External] hands a [Job] to another program. A [Crowd] holds
// idle connections, and [Conn.Flood] sends without reading. [Paced] is an open
// loop, for latency. [Churn] opens a connection for each request. [Traffic] counts
// failures where the others stop at the first, and a [Holder] keeps a crowd in
// another process.
//
// Connections close with a reset, so none stays in TIME_WAIT holding a port.
// The package is empty except on Linux.
package load
