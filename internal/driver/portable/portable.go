// Package portable is the driver for every system that package net supports.
//
// Each connection has a goroutine that reads and, while it sends, one that
// writes. They hand finished operations to the loop, which runs all callbacks.
package portable

import (
	"context"
	"net"
	"sync"

	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/internal/driver/listen"
	"github.com/rota/rota/internal/driver/sockets"
)

// Network implements [driver.Network].
type Network struct{}

// Listen implements [driver.Network].
func (Network) Listen(at driver.Address) (driver.Port, error) {
	if at.IsUDP() {
		return asPort(listen.BindUDP(at))
	}
	bound, err := listen.Bind(at)
	if err != nil {
		return nil, err
	}
	return bound, nil
}

// Dial implements [driver.Network].
func (Network) Dial(ctx context.Context, to driver.Address) (driver.Socket, error) {
	return sockets.Dial(ctx, to)
}

// NewPoller implements [driver.Network].
func (Network) NewPoller() (driver.Poller, error) { return &poller{Mailbox: driver.NewMailbox()}, nil }

type poller struct {
	*driver.Mailbox
	goroutines sync.WaitGroup
}

func (p *poller) Close() { p.goroutines.Wait() }

func (p *poller) Adopt(s driver.Socket, events driver.Events) (driver.Stream, error) {
	return newStream(p, s.(net.Conn), events), nil
}

func (p *poller) Watch(port driver.Port, ready func()) (driver.Listener, error) {
	return newListener(p, port.(net.Listener), ready), nil
}
