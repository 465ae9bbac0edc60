package shm

import (
	"errors"
	"fmt"
	"math"
	"net"
	"os"
	"strconv"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/rota/rota/internal/base/keyhash"
)

const (
	// WorkerMark is the environment variable that tells a process that it is a worker.
	WorkerMark = "ROTA_WORKER"
	// MemberVariable gives a worker its member's number. An older primary does not set it.
	MemberVariable = "ROTA_SHARED_MEMBER"
	// InheritedFD is where a worker finds the region.
	InheritedFD = 6
)

// A package's variables may be limits, so this cannot wait for a server. It runs before package workerlink removes the mark.
func init() {
	text, offered := os.LookupEnv(MemberVariable)
	os.Unsetenv(MemberVariable)
	if !offered || os.Getenv(WorkerMark) == "" {
		return
	}
	number, _ := strconv.Atoi(text) // 0 is refused
	r, err := Attach(InheritedFD, number)
	if err != nil {
		errNoRegion = fmt.Errorf("the primary's shared memory cannot be used: %w", err)
		return
	}
	unix.Close(InheritedFD)
	current.Store(r)
}

// Create returns a new region, as its primary sees it.
func Create() (*Region, error) {
	fd, err := unix.MemfdCreate("rota-limits", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	defer unix.Close(fd)
	if err := unix.Ftruncate(fd, int64(unsafe.Sizeof(header{}))); err != nil {
		return nil, os.NewSyscallError("ftruncate", err)
	}
	r, err := mapRegion(fd, 0)
	if err != nil {
		return nil, err
	}
	r.header.magic, r.header.secret = magic, keyhash.NewSecret()
	r.Activate(0, 1)
	return r, nil
}

// Attach returns the region in fd as a worker sees it. It does not keep fd.
func Attach(fd, number int) (*Region, error) {
	if number < 1 || number >= maxMembers {
		return nil, fmt.Errorf("there is no member %d", number)
	}
	var found uint64
	if _, err := unix.Pread(fd, unsafe.Slice((*byte)(unsafe.Pointer(&found)), 8), 0); err != nil || found != magic {
		return nil, errors.Join(fmt.Errorf("descriptor %d does not hold it", fd), err)
	}
	return mapRegion(fd, number)
}

func mapRegion(fd, number int) (*Region, error) {
	own, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, InheritedFD+1)
	if err != nil {
		return nil, os.NewSyscallError("fcntl", err)
	}
	r := &Region{
		file: os.NewFile(uintptr(own), "shared memory"), self: number, epoch: monotonicEpoch(),
		bell: bell{watchers: map[int64]watcher{}}, opened: map[areaID]*Area{}, joined: map[int]bool{},
	}
	memory, err := r.mmap(0, int(unsafe.Sizeof(header{})))
	if err != nil {
		return nil, errors.Join(err, r.file.Close())
	}
	r.header = &view[header](memory)[0]
	return r, nil
}

// monotonicEpoch ties Go's clock, which is cheap to read but starts anew in each process, to the system's.
func monotonicEpoch() (epoch time.Time) {
	best := time.Duration(math.MaxInt64)
	for range 8 { // the quickest try was not interrupted
		var system unix.Timespec
		before := time.Now()
		_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &system) // Linux always has it
		if took := time.Since(before); took < best {
			best, epoch = took, before.Add(took/2-time.Duration(system.Nano()))
		}
	}
	return epoch
}

func (r *Region) mmap(offset int64, size int) ([]byte, error) {
	memory, err := unix.Mmap(int(r.file.Fd()), offset, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	return memory, os.NewSyscallError("mmap", err)
}

// lock takes the file's lock, which the kernel releases if its holder dies.
func (r *Region) lock(wait bool) error {
	command := unix.F_SETLK
	if wait {
		command = unix.F_SETLKW
	}
	for {
		err := unix.FcntlFlock(r.file.Fd(), command, &unix.Flock_t{Type: unix.F_WRLCK})
		if !errors.Is(err, unix.EINTR) {
			return os.NewSyscallError("fcntl", err)
		}
	}
}

func (r *Region) unlock() {
	_ = unix.FcntlFlock(r.file.Fd(), unix.F_SETLK, &unix.Flock_t{Type: unix.F_UNLCK}) // it cannot fail on an open file
}

// sendAtOnce drops the datagram if its receiver has gone or is behind.
func sendAtOnce(socket *net.UnixConn, to string, datagram []byte) {
	raw, _ := socket.SyscallConn() // it fails only for a nil socket
	_ = raw.Control(func(fd uintptr) { _ = unix.Sendto(int(fd), datagram, unix.MSG_DONTWAIT, &unix.SockaddrUnix{Name: to}) })
}
