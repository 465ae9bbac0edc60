// Package tlsstream lays TLS over a stream of any driver.
//
// crypto/tls cannot suspend a handshake, so that runs on a goroutine, in steps that
// the loop hands out. Afterwards records are sealed and opened on the loop, and the
// connection needs no goroutine. Output is encrypted only as it leaves, so all the
// writes of one callback share a record, and backpressure stays above TLS.
package tlsstream
