// Package load holds the clients that the benchmarks aim at a server. They
// take only a port, and connect only to 127.0.0.1.
//
// [Bench] and [BenchDownload] run Rota's package bench and check what it received.
// [External], [Wrk] and [RotaBench] run a program. The rest do what package bench cannot:
//
//   - [Churn] opens connections for less than the servers spend on them.
//   - An [IdleSet] holds idle connections, and a [Holder] keeps one in another process.
//   - [Streams] reads event streams, and [Devices] log in to a gateway.
//   - [Traffic] says which process answered, and when each request failed.
//   - A [Conn] makes one request, or sends without reading.
//
// The package is empty except on Linux.
package load
