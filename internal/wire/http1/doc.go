// Package http1 reads and writes the HTTP/1.1 wire format (RFC 9110 and 9112).
// It does no I/O: callers own the buffers and hand in whatever has arrived.
//
// A [Parser] turns a request head into offsets, without copying or allocating.
// [Chunks] decodes a chunked body. The Append functions build a response.
//
// Both readers are strict wherever two servers could disagree about where a
// request ends, because that disagreement is how requests are smuggled past a
// proxy. Both judge bytes in the order they were sent, so the way the network
// splits a request never changes the result. A refusal is an [*Error] holding
// the status to send, after which the connection must be closed.
package http1
