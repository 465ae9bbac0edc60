//go:build unix

package bench

import "syscall"

var systemCauses = map[syscall.Errno]Cause{
	syscall.ECONNREFUSED: CauseRefused,
	syscall.EHOSTUNREACH: CauseUnreachable, syscall.ENETUNREACH: CauseUnreachable,
	syscall.ECONNRESET: CauseReset, syscall.ECONNABORTED: CauseReset, syscall.EPIPE: CauseReset,
	syscall.EMFILE: CauseNoDescriptors, syscall.ENFILE: CauseNoDescriptors,
	syscall.EADDRNOTAVAIL: CauseNoPorts, syscall.EADDRINUSE: CauseNoPorts,
}
