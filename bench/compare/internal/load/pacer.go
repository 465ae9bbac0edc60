//go:build linux

package load

import (
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"
)

// pacer is the open loop of a job that has an Interval. It opens a connection
// whenever none is idle, so that no request waits for an earlier one.
type pacer struct {
	client *Client
	team   *team
	due    time.Time
	idle   []*asker
}

func (p *pacer) sendDue() error {
	for t := p.team; !t.stopping && time.Until(p.due) <= 0; p.due = p.due.Add(t.job.Interval) {
		if len(p.idle) == 0 {
			a := &asker{team: t}
			a.slot = p.client.enrol(-1, a)
			p.idle = append(p.idle, a)
		}
		a, began := p.idle[len(p.idle)-1], time.Now()
		p.idle = p.idle[:len(p.idle)-1]
		if a.wire == nil {
			if err := p.connect(a); err != nil {
				return fmt.Errorf("connect: %w", err)
			}
		}
		if err := a.send(); err != nil {
			return err
		}
		a.sentAt = began
	}
	return nil
}

// connect blocks, which on loopback is no longer than the kernel takes for both sides of the handshake.
func (p *pacer) connect(a *asker) error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	p.client.sockets[a.slot], a.wire = socket(fd), socket(fd)
	return errors.Join(
		unix.SetsockoptLinger(fd, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1}),
		unix.Connect(fd, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: p.team.job.Port}),
		unix.SetNonblock(fd, true),
		unix.EpollCtl(p.client.epoll, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLET, Fd: a.slot}))
}

// rest takes back an asker that has had its reply.
func (p *pacer) rest(a *asker) error {
	p.idle = append(p.idle, a)
	if !p.team.job.NewConnections {
		return nil
	}
	fd := int(p.client.sockets[a.slot])
	p.client.sockets[a.slot], a.wire = -1, nil
	return unix.Close(fd)
}
