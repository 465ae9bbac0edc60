//go:build linux

// Command floor does the least that a server on epoll can: one read and one write
// for each event, as raw system calls, with a canned reply or an echo. It has no
// parser, timeouts or output buffers, so it is a yardstick and could serve nobody.
package main

import (
	"bytes"
	"errors"
	"net"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/rota/rota/bench/compare/internal/peer"
)

// A descriptor's role travels in its epoll event.
const (
	httpListener int32 = iota
	echoListener
	httpConn
	echoConn
)

const (
	requestEnd = "\r\n\r\n"
	carried    = len(requestEnd) - 1 // From one read to the next, as a blank line may span them.
	readSize   = 16 << 10
)

type floor struct {
	epoll     int
	input     [carried + readSize]byte
	tails     [][carried]byte // By descriptor.
	replies   []byte          // As many as one read can ask for.
	replySize int
}

func main() {
	runtime.LockOSThread()
	epoll, err := unix.EpollCreate1(0)
	check(err)
	reply := peer.Canned(peer.ContentType, []byte(peer.Greeting))
	f := &floor{epoll: epoll, replies: bytes.Repeat(reply, readSize/len(requestEnd)+1), replySize: len(reply)}
	f.listen("http", httpListener)
	f.listen("echo", echoListener)
	f.run()
}

func check(err error) {
	if err != nil {
		peer.Fail(err)
	}
}

func (f *floor) listen(protocol string, role int32) {
	listener := peer.Listen(protocol).(*net.TCPListener)
	defer listener.Close()
	raw, err := listener.SyscallConn()
	check(err)
	check(raw.Control(func(original uintptr) {
		fd, err := unix.Dup(int(original))
		check(err)
		check(unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1)) // Connections inherit it.
		f.watch(fd, role)
	}))
}

func (f *floor) watch(fd int, role int32) {
	check(unix.EpollCtl(f.epoll, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLET, Fd: int32(fd), Pad: role}))
}

func (f *floor) run() {
	var events [1024]unix.EpollEvent
	for {
		const forever = ^uintptr(0)
		n, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(f.epoll), uintptr(unsafe.Pointer(&events)), uintptr(len(events)), forever, 0, 0)
		if errno == unix.EINTR {
			continue
		} else if errno != 0 {
			peer.Fail(errno)
		}
		for _, event := range events[:n] {
			switch fd := int(event.Fd); event.Pad {
			case httpListener:
				f.accept(fd, httpConn)
			case echoListener:
				f.accept(fd, echoConn)
			default:
				if !f.serve(fd, event.Pad) {
					check(unix.Close(fd))
				}
			}
		}
	}
}

func (f *floor) accept(listener int, role int32) {
	for {
		fd, _, err := unix.Accept4(listener, unix.SOCK_NONBLOCK)
		if errors.Is(err, unix.EAGAIN) {
			return
		}
		check(err)
		for len(f.tails) <= fd {
			f.tails = append(f.tails, [carried]byte{})
		}
		f.tails[fd] = [carried]byte{}
		f.watch(fd, role)
	}
}

// serve reports whether to keep the connection.
func (f *floor) serve(fd int, role int32) bool {
	for {
		n, errno := transfer(unix.SYS_RECVFROM, fd, f.input[carried:], 0)
		if errno != 0 || n == 0 {
			return errno == unix.EAGAIN
		}
		output := f.input[carried : carried+n]
		if role == httpConn {
			copy(f.input[:], f.tails[fd][:])
			output = f.replies[:f.replySize*bytes.Count(f.input[:carried+n], []byte(requestEnd))]
			copy(f.tails[fd][:], f.input[n:])
		}
		if sent, _ := transfer(unix.SYS_SENDTO, fd, output, unix.MSG_NOSIGNAL); sent != len(output) || n < readSize {
			return sent == len(output)
		}
	}
}

func transfer(call uintptr, fd int, p []byte, flags uintptr) (int, unix.Errno) {
	n, _, errno := unix.RawSyscall6(call, uintptr(fd), uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)), flags, 0, 0)
	return int(n), errno
}
