// Package load holds the clients that the benchmarks aim at a server. They
// take only a port, and connect only to 127.0.0.1.
//
// A [Generator] does one [Job] in a closed loop: [Bench] with Rota's package bench,
// [Churn] with a connection for each request, and [External], [Wrk] and [RotaBench]
// with a program. The rest do what those cannot.
//
// A [Client] does several jobs on one thread, beside event streams or a download, and
// checks every byte. A [Crowd] holds idle connections, a [Holder] keeps a crowd in another
// process, and a [Fleet] is a gateway's devices. [Conn.Flood] sends without reading.
// [Paced] is an open loop that keeps each reply. [Traffic] counts failures where the
// others stop at the first.
//
// Their connections close with a reset, so none stays in TIME_WAIT holding a port.
// The package is empty except on Linux.
package load
