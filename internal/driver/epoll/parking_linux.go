package epoll

import (
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rota/rota/internal/base/seam"
)

// A loop that never parks delays other goroutines' network I/O by 10 ms or more,
// so a busy one steps aside at this interval. If the others then keep the
// processor for long, it waits as long itself before the next time.
const (
	shortestStint = 500 * time.Microsecond
	longestStint  = 10 * time.Millisecond
	// A busy loop can take over the one thread that was waiting for the timers of idle processors, which then never
	// fire. It parks too often to be preempted, which would start another thread. So does a new goroutine, at this interval.
	timersEvery = 5 * time.Millisecond
)

// parking sleeps in Go's own poller, not in epoll_wait, so that an idle loop
// holds neither a thread nor a processor.
type parking struct {
	epoll, aside       *os.File
	epollRaw, asideRaw syscall.RawConn
	gather             func() bool
	tryPoll, tryAside  func(fd uintptr) bool // made once, as closures allocate

	epoch     time.Time
	timeout   time.Duration
	deadline  time.Duration // what the epoll file has; 0 for none
	stintEnd  time.Duration
	timersDue time.Duration
	parked    bool
	spinner   spinner
}

// newParking takes over epollFD, even if it fails.
func newParking(epollFD int, gather func() bool) (*parking, error) {
	// Only a non-blocking file joins Go's poller.
	nonblockErr := unix.SetNonblock(epollFD, true)
	p := &parking{epoll: os.NewFile(uintptr(epollFD), "epoll"), gather: gather, epoch: time.Now()}
	p.tryPoll, p.tryAside = p.poll, p.stepAside
	if err := p.open(nonblockErr); err != nil {
		p.close()
		return nil, err
	}
	return p, nil
}

func (p *parking) open(nonblockErr error) error {
	if nonblockErr != nil {
		return os.NewSyscallError("fcntl", nonblockErr)
	}
	fd, err := newEventFD()
	if err != nil {
		return err
	}
	p.aside = os.NewFile(uintptr(fd), "eventfd")
	if p.asideRaw, err = p.aside.SyscallConn(); err != nil {
		return err
	}
	if p.epollRaw, err = p.epoll.SyscallConn(); err != nil {
		return err
	}
	// This fails if Go's poller refused the file, and then nothing could wake the loop.
	return p.epoll.SetReadDeadline(time.Time{})
}

func (p *parking) clock() time.Duration { return time.Since(p.epoch) }

func (p *parking) wait(timeout time.Duration) {
	if now := p.clock(); now >= p.stintEnd {
		if now >= p.timersDue {
			p.timersDue = now + timersEvery
			go func() {}()
		}
		p.parked = false
		_ = p.asideRaw.Read(p.tryAside) // it has no deadline and is open
		after := p.clock()
		p.stintEnd = after + min(max(after-now, shortestStint), longestStint)
		if timeout > 0 {
			timeout = max(timeout-(after-now), 0)
		}
	}
	if timeout == 0 {
		p.gather()
		return
	}
	if p.spinner.spin(p.gather, p.clock) {
		return
	}
	p.timeout, p.parked = timeout, false
	if err := p.epollRaw.Read(p.tryPoll); err != nil {
		// An expired deadline skips the callback, even with events ready.
		p.deadline = 0
		_ = p.epoll.SetReadDeadline(time.Time{}) // it worked in open
		p.gather()
	}
	if p.parked {
		p.stintEnd = p.clock() + shortestStint
	}
}

// poll runs inside Read: an event between polling and parking would be lost otherwise.
func (p *parking) poll(uintptr) (done bool) {
	if p.gather() {
		return true
	}
	if !p.parked && p.timeout != seam.Forever {
		// An earlier deadline may stay. Waking early is harmless, and cheaper than moving it on every turn.
		if due := p.clock() + p.timeout; p.deadline == 0 || due < p.deadline {
			p.deadline = due
			_ = p.epoll.SetReadDeadline(p.epoch.Add(due)) // it worked in open
		}
	}
	p.parked = true
	return false
}

// stepAside parks once on an event that is already there, which makes the
// runtime poll the network and run whoever else is ready.
func (p *parking) stepAside(fd uintptr) (done bool) {
	done, p.parked = p.parked, true
	if !done {
		signal(int(fd))
	}
	return done
}

func (p *parking) close() {
	p.epoll.Close()
	p.aside.Close()
}
