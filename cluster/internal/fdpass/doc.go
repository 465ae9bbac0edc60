// Package fdpass carries sockets between a primary and a worker, in both directions, on Linux.
//
// No socket is lost on the way, and none is ever read by two processes: the sender keeps its
// descriptor until the acknowledgement (ack) comes, and the receiver sends the ack before it uses its own.
// Each packet is read whole by one reader, so a sender that also holds the far end of the
// channel can take back exactly those batches that the receiver has not seen.
package fdpass
