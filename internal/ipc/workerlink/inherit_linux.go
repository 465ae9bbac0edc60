package workerlink

import (
	"errors"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rota/rota/internal/base/shm"
	"github.com/rota/rota/internal/driver"
)

// Mark is the environment variable that tells a process that it is a worker.
const Mark = shm.WorkerMark

// A worker inherits these, and then [shm.InheritedFD].
const (
	LinkFD = 3 + iota
	ChannelFD
	// StderrFD is its standard error once it is ready. Until then the primary may be listening in.
	StderrFD
)

var (
	isWorker    bool
	orphanGrace atomic.Int64
	firstStderr [2]uint64 // see stderrIdentity
)

// This cannot wait for the server's start: the program may run others before it, or hang.
func init() {
	mark, marked := os.LookupEnv(Mark)
	if !marked {
		return
	}
	os.Unsetenv(Mark)
	if kind, err := unix.GetsockoptInt(ChannelFD, unix.SOL_SOCKET, unix.SO_TYPE); err != nil || kind != unix.SOCK_SEQPACKET {
		return // the variable was copied from a worker's environment
	}
	isWorker, firstStderr = true, stderrIdentity()
	restoreOrigin(mark)
	for fd := LinkFD; fd <= StderrFD; fd++ {
		unix.CloseOnExec(fd)
	}
	// A reload's signal may go to the whole group. Ignoring it would be inherited by children.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	go exitIfOrphaned()
}

// IsWorker reports whether a primary started this process.
func IsWorker() bool { return isWorker }

// SetOrphanGrace sets how long this process may outlive its primary. At first that is no time at all.
func SetOrphanGrace(d time.Duration) { orphanGrace.Store(int64(d)) }

func exitIfOrphaned() {
	hangUp := []unix.PollFd{{Fd: LinkFD}}
	for {
		if _, err := unix.Poll(hangUp, -1); !errors.Is(err, unix.EINTR) {
			break
		}
	}
	time.Sleep(time.Duration(orphanGrace.Load()))
	os.Exit(1)
}

// ToPrimary returns a worker's end of the link.
func ToPrimary() (*Link, error) {
	// A copy, as exitIfOrphaned needs the number for good.
	fd, err := driver.Dup(LinkFD)
	if err != nil {
		return nil, err
	}
	return Over(fd), nil
}

// Over takes over a stream socket.
func Over(fd int) *Link {
	_ = unix.SetNonblock(fd, true) // or else its goroutines hold threads
	return New(os.NewFile(uintptr(fd), "link"))
}

// Finish ends a link from Over once all that has arrived has been heard, even if the other end is still open.
func (l *Link) Finish() {
	raw, _ := l.conn.(*os.File).SyscallConn()                                      // it fails only for a nil file
	_ = raw.Control(func(fd uintptr) { _ = unix.Shutdown(int(fd), unix.SHUT_RD) }) // it may have ended already
	<-l.lost
}

// stderrIdentity returns the device and inode of standard error, or zeros if it is closed.
func stderrIdentity() [2]uint64 {
	var stat unix.Stat_t
	_ = unix.Fstat(unix.Stderr, &stat)
	return [2]uint64{stat.Dev, stat.Ino}
}

// RestoreStderr ends the primary's listening in, unless the program has redirected standard error itself.
func RestoreStderr() error {
	defer unix.Close(StderrFD)
	if stderrIdentity() != firstStderr {
		return nil
	}
	return os.NewSyscallError("dup", unix.Dup3(StderrFD, unix.Stderr, 0))
}
