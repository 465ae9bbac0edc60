package epoll

// A ring is an io_uring, used only to make many transfers with one system call. None
// of them may wait, so when that call returns the kernel holds no buffer and no socket,
// and has started no thread. The layouts are those of linux/io_uring.h.

import (
	"errors"
	"fmt"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/rota/rota/internal/base/setting"
	"github.com/rota/rota/internal/driver"
)

const ringVariable = "ROTA_IO_URING"

const (
	opSend, opReceive = 26, 27
	// setupSubmitAll goes on after a failed transfer. Kernels before 5.18 refuse it, and so get no ring.
	setupSubmitAll    = 1 << 7
	enterGetEvents    = 1
	submissionsOffset = 0x10000000
)

type ringParams struct {
	submissions, completions, flags uint32
	_                               [7]uint32
	submit                          struct {
		head, tail, _, _, _, _, array uint32
		_                             [3]uint32
	}
	complete struct {
		head, tail, _, _, _, entries uint32
		_                            [4]uint32
	}
}

type submission struct {
	opcode        uint8
	_             [3]uint8
	fd            int32
	_, address    uint64
	length, flags uint32
	tag           uint64
	_             [3]uint64
}

type completion struct {
	tag    uint64
	result int32
	_      uint32
}

// cursors are a queue's ends, in memory that the kernel shares.
type cursors struct{ head, tail *atomic.Uint32 }

type ring struct {
	fd               int
	queues, entries  []byte // mapped
	submit, complete cursors
	submissions      *[driver.Batch]submission
	completions      *[2 * driver.Batch]completion
}

// newRing fails if the system has none to give, as in most containers.
func newRing() (*ring, error) {
	params := ringParams{flags: setupSubmitAll}
	fd, _, errno := unix.Syscall(unix.SYS_IO_URING_SETUP, driver.Batch, uintptr(unsafe.Pointer(&params)), 0)
	if errno != 0 {
		return nil, explainRefusal(errno)
	}
	r := &ring{fd: int(fd)}
	if _, _, errno := unix.Syscall6(unix.SYS_IO_URING_ENTER, fd, 0, 0, 0, 0, 0); errno != 0 { // a filter can allow only the first call
		r.close()
		return nil, explainRefusal(errno)
	}
	if !r.share(&params) {
		r.close()
		return nil, errors.New("its queues cannot be mapped into memory")
	}
	return r, nil
}

func explainRefusal(errno unix.Errno) error {
	switch errno {
	case unix.EPERM, unix.EACCES:
		return errors.New("the system forbids it: see the container's seccomp profile, and the sysctl kernel.io_uring_disabled")
	case unix.ENOSYS:
		return errors.New("the kernel lacks it, or a seccomp profile hides it")
	case unix.EINVAL:
		return errors.New("it needs Linux 5.18 or later")
	default:
		return fmt.Errorf("the kernel refused it: %w", errno)
	}
}

// openRing fails only for a bad setting. Without a ring, the loop makes ordinary system calls.
func (p *poller) openRing() error {
	wanted, err := setting.Switch(ringVariable, true)
	if !wanted {
		p.noRing = errors.New(ringVariable + " turns it off")
		return err
	}
	p.ring, p.noRing = newRing()
	return nil
}

func (p *poller) NoRing() error { return p.noRing }

func (r *ring) share(params *ringParams) bool {
	const access, sharing = unix.PROT_READ | unix.PROT_WRITE, unix.MAP_SHARED | unix.MAP_POPULATE
	size := max(params.submit.array+4*driver.Batch, params.complete.entries+uint32(unsafe.Sizeof(*r.completions)))
	r.queues, _ = unix.Mmap(r.fd, 0, int(size), access, sharing)
	r.entries, _ = unix.Mmap(r.fd, submissionsOffset, int(unsafe.Sizeof(*r.submissions)), access, sharing)
	if r.queues == nil || r.entries == nil {
		return false
	}
	r.submit = cursors{at[atomic.Uint32](r.queues, params.submit.head), at[atomic.Uint32](r.queues, params.submit.tail)}
	r.complete = cursors{at[atomic.Uint32](r.queues, params.complete.head), at[atomic.Uint32](r.queues, params.complete.tail)}
	r.submissions = at[[driver.Batch]submission](r.entries, 0)
	r.completions = at[[2 * driver.Batch]completion](r.queues, params.complete.entries)
	order := at[[driver.Batch]uint32](r.queues, params.submit.array)
	for i := range order {
		order[i] = uint32(i)
	}
	return true
}

func at[T any](memory []byte, offset uint32) *T { return (*T)(unsafe.Pointer(&memory[offset])) }

// perform makes up to [driver.Batch] transfers, whose buffers must be on the heap. r may be nil.
func (r *ring) perform(d direction, transfers []transfer) {
	if r != nil && len(transfers) > 1 {
		transfers = transfers[r.exchange(d, transfers):]
	}
	for i := range transfers {
		transfers[i].perform(d)
	}
}

// exchange returns how many the kernel took: all of them, unless it is short of memory or forbids the call.
func (r *ring) exchange(d direction, transfers []transfer) (taken int) {
	first := r.submit.head.Load()
	for i := range transfers {
		t := &transfers[i]
		r.submissions[(first+uint32(i))%driver.Batch] = submission{
			opcode: d.opcode, fd: t.fd, flags: t.flags(d), tag: uint64(i),
			address: uint64(uintptr(unsafe.Pointer(unsafe.SliceData(t.buf)))), length: uint32(len(t.buf)),
		}
	}
	r.submit.tail.Store(first + uint32(len(transfers)))
	_, _, _ = unix.RawSyscall6(unix.SYS_IO_URING_ENTER, uintptr(r.fd), uintptr(len(transfers)), 0, 0, 0, 0) // the cursor tells
	count := r.submit.head.Load() - first
	r.submit.tail.Store(first + count)

	next := r.complete.head.Load()
	for r.complete.tail.Load()-next < count { // a kernel may leave the report of a failure for later
		_, _, _ = unix.RawSyscall6(unix.SYS_IO_URING_ENTER, uintptr(r.fd), 0, uintptr(count), enterGetEvents, 0, 0)
	}
	for i := range count {
		done := &r.completions[(next+i)%uint32(len(r.completions))]
		transfers[done.tag].n, transfers[done.tag].errno = max(done.result, 0), unix.Errno(max(-done.result, 0))
	}
	r.complete.head.Store(next + count)
	return int(count)
}

func (r *ring) close() {
	if r != nil {
		_, _ = unix.Munmap(r.queues), unix.Munmap(r.entries) // they fail only for what was never mapped
		unix.Close(r.fd)
	}
}
