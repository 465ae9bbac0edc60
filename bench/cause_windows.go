package bench

import (
	"syscall"

	"golang.org/x/sys/windows"
)

var systemCauses = map[syscall.Errno]Cause{
	windows.WSAECONNREFUSED: CauseRefused, windows.ERROR_CONNECTION_REFUSED: CauseRefused,
	windows.WSAEHOSTUNREACH: CauseUnreachable, windows.WSAENETUNREACH: CauseUnreachable,
	windows.WSAECONNRESET: CauseReset, windows.WSAECONNABORTED: CauseReset, windows.ERROR_NETNAME_DELETED: CauseReset,
	windows.WSAEMFILE:  CauseNoDescriptors,
	windows.WSAENOBUFS: CauseNoPorts, windows.WSAEADDRINUSE: CauseNoPorts,
}
