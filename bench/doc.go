// Package bench is a load generator for HTTP/1.1, HTTP/2, WebSocket and TCP echo servers, with or
// without TLS, and for UDP echo servers. It runs on Rota's loops, and is the engine of the command "rota bench".
//
// # Closed loop or fixed rate
//
// By default [Run] sends a connection's next request when its last is answered. That finds a
// server's throughput, but flatters its latency: a server that stalls is also sent less.
//
// With [Config.Rate], every request has a time at which it is due, and its latency counts from
// then, however long it waits for a connection. So a stall shows in all the requests that
// it would have delayed. [Sweep] searches for the highest rate that holds a given p99.
//
// # Outcomes
//
// Each request has one outcome in [Counts], and only successes count toward the rate and the
// latency. An echo is a success only if it matches what was sent. Redirects are not followed.
//
// A connection that ends is replaced when it is next needed, and that request's latency includes
// connecting. If a reply announced the end, the requests pipelined behind it are sent again.
// So are those that an HTTP/2 server says it never saw, with GOAWAY or REFUSED_STREAM. Nothing else is retried:
// a connection that breaks or times out fails all that it carried. In HTTP/2, a timeout fails only its own stream.
//
// Over UDP, each datagram ends with a number by which its echo is known. One with no echo in time is
// lost, and counts as a timeout; see [Datagrams].
//
// # Trusting a result
//
// [Result.Warnings] says when the generator may have been the limit, and [Result.Generator] has the
// figures. Give it cores that the server does not use.
//
// Save a [Result] with package encoding/json, and load it with [ReadResult].
package bench
