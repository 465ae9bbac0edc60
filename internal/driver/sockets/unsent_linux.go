package sockets

import "golang.org/x/sys/unix"

// unsentLimit keeps a peer that does not read from pinning megabytes in the
// kernel. Bytes in flight do not count, so it does not limit the TCP window.
const unsentLimit = 16 << 10

// BoundUnsent applies the limit, which accepted sockets inherit from their listener.
func BoundUnsent(fd uintptr) {
	// A sandbox that lacks the option still has the send buffer's own limit.
	_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, unsentLimit)
}

// Unsent returns the bytes that the peer has not acknowledged.
func Unsent(fd uintptr) int {
	n, _ := unix.IoctlGetInt(int(fd), unix.SIOCOUTQ)
	return n
}

// Unread returns the bytes that have arrived and wait to be read.
func Unread(fd uintptr) int {
	n, _ := unix.IoctlGetInt(int(fd), unix.SIOCINQ)
	return n
}
