// Package fdpass carries sockets between a primary and a worker, in both directions, on Linux.
//
// The sender keeps its descriptor until the acknowledgement (ack) comes, and the receiver sends the ack
// before it uses its own. Each packet is read whole by one reader, so a sender that also holds the far
// end of the channel can take back exactly those batches that the receiver has not seen.
//
// A secret socket goes one way, since two writers with the same keys would reuse a nonce. Once sent, it is
// returned only on proof that the receiver will never use it: an ack that declines it, or its own
// packet, taken back unread. A missing ack is no proof, so when the channel closes such a socket is closed too.
package fdpass
