package sockets

import (
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/rota/rota/internal/driver"
)

// KernelQueue reads the state of a socket's receive buffer.
func KernelQueue(fd uintptr) driver.KernelQueue {
	var info [unix.SK_MEMINFO_VARS]uint32 // it stays zero if the call fails
	size := uint32(unsafe.Sizeof(info))
	_, _, _ = unix.RawSyscall6(unix.SYS_GETSOCKOPT, fd, unix.SOL_SOCKET, unix.SO_MEMINFO, uintptr(unsafe.Pointer(&info)), uintptr(unsafe.Pointer(&size)), 0)
	return driver.KernelQueue{Used: int(info[unix.SK_MEMINFO_RMEM_ALLOC]), Size: int(info[unix.SK_MEMINFO_RCVBUF]), Drops: info[unix.SK_MEMINFO_DROPS]}
}
