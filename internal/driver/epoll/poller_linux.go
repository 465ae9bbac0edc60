package epoll

import (
	"errors"
	"fmt"
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/rota/rota/internal/base/list"
	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/internal/loop/budget"
	"github.com/rota/rota/internal/loop/buffer"
)

// source is a stream or a port.
type source interface {
	// notice records events, and joins the ready queue if there is work.
	notice(events uint32)
	serve()
}

type poller struct {
	readSize   int
	fd, wakeFD int
	parking    *parking
	ring       *ring     // may be nil
	noRing     error     // why it is
	slots      slotTable // the first stands for wakeFD
	ready      list.Ring[source]
	events     [driver.MaxEvents]unix.EpollEvent
	vectors    []unix.Iovec
	batch      batch
	udp        *udpScratch   // nil until a UDP socket is adopted
	input      *buffer.Bytes // of ReadSize
}

// NewPoller implements [driver.Network].
func (Network) NewPoller() (driver.Poller, error) {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("epoll_create1", err)
	}
	p := &poller{fd: fd, input: buffer.Get(driver.ReadSize)}
	if p.parking, err = newParking(fd, p.gather); err != nil {
		return nil, err
	}
	if p.wakeFD, err = newEventFD(); err != nil {
		p.parking.close()
		return nil, err
	}
	if _, err := p.register(p.wakeFD, unix.EPOLLIN, nil); err != nil {
		p.Close()
		return nil, err
	}
	if err := p.openRing(); err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

func (p *poller) Adopt(sock driver.Socket, events driver.Events) (driver.Stream, error) {
	s := sock.(*stream)
	s.events = events
	if s.poller == p { // Connect registered it
		s.schedule()
		return s, nil
	}
	var err error
	if s.slot, err = p.register(int(s.fd), unix.EPOLLIN|unix.EPOLLOUT|unix.EPOLLRDHUP|unix.EPOLLPRI, s); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	s.poller = p
	return s, nil
}

func (p *poller) Watch(listening driver.Port, ready func()) (driver.Listener, error) {
	listener := listening.(*port)
	var err error
	if listener.slot, err = p.register(listener.fd, unix.EPOLLIN, listener); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	listener.poller, listener.ready = p, ready
	return listener, nil
}

func (p *poller) Notify(fd int, ready func()) (stop func(), err error) {
	watched := &port{fd: fd, poller: p, ready: ready}
	watched.slot, err = p.register(fd, unix.EPOLLIN, watched)
	return watched.unwatch, err
}

func (p *poller) register(fd int, events uint32, s source) (index int32, err error) {
	index = p.slots.add(s)
	event := unix.EpollEvent{Events: events | unix.EPOLLET, Fd: index, Pad: p.slots.at(index).serial}
	if err := unix.EpollCtl(p.fd, unix.EPOLL_CTL_ADD, fd, &event); err != nil {
		p.slots.remove(index)
		return 0, os.NewSyscallError("epoll_ctl", err)
	}
	return index, nil
}

// unregister is for a socket that lives on in another descriptor, which would keep it registered for good.
func (p *poller) unregister(fd int, index int32) {
	_ = unix.EpollCtl(p.fd, unix.EPOLL_CTL_DEL, fd, nil) // at worst its events are ignored
	p.slots.remove(index)
}

func (p *poller) Wait(timeout time.Duration) {
	if p.ready.Len() > 0 {
		timeout = 0
	}
	p.parking.wait(timeout)
	var only source
	if p.ready.Len() == 1 {
		only = p.ready.At(0)
	}
	p.parking.spinner.note(only, p.parking.clock)
}

// gather polls without blocking, and reports whether anything happened.
func (p *poller) gather() bool {
	n, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(p.fd), uintptr(unsafe.Pointer(&p.events)), driver.MaxEvents, 0, 0, 0)
	switch errno {
	case 0:
	case unix.EINTR:
		return true
	default:
		panic(fmt.Sprintf("rota: the loop's epoll descriptor is unusable: %v", errno))
	}
	for i := range p.events[:n] {
		event := &p.events[i]
		if s := p.slots.at(event.Fd); s.source != nil && s.serial == event.Pad {
			s.source.notice(event.Events)
		}
	}
	return n > 0
}

func (p *poller) Dispatch() {
	p.readSize = max(budget.Piece(driver.ReadSize), earlySize+1) // a read goes on from what its batch has read
	for left := p.ready.Len(); left > 0; left -= driver.Batch {
		p.serveBatch(min(left, driver.Batch))
	}
}

func (p *poller) Wake() { signal(p.wakeFD) }

func (p *poller) Close() {
	p.parking.close()
	p.ring.close()
	unix.Close(p.wakeFD)
}

func newEventFD() (int, error) {
	fd, err := unix.Eventfd(0, unix.EFD_NONBLOCK|unix.EFD_CLOEXEC)
	return fd, os.NewSyscallError("eventfd", err)
}

// signal makes a new edge. Nobody reads the counter, which cannot fill in a lifetime.
func signal(eventFD int) {
	one := uint64(1)
	_, _, _ = unix.RawSyscall(unix.SYS_WRITE, uintptr(eventFD), uintptr(unsafe.Pointer(&one)), unsafe.Sizeof(one))
}
