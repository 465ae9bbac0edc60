// Package portable is the driver for every system that package net supports.
// Importing it registers it.
//
// Each connection has a goroutine that reads and, while it sends, one that
// writes. They hand finished operations to the loop, which runs all callbacks.
package portable

import (
	"context"
	"net"
	"sync"

	"github.com/rota/rota/internal/driver"
)

func init() { driver.Register("portable", network{}) }

type network struct{}

func (network) Listen(at driver.Address) (driver.Port, error) {
	bound, err := driver.Bind(at)
	if err != nil {
		return nil, err
	}
	return bound, nil
}

func (network) Dial(ctx context.Context, to driver.Address) (driver.Socket, error) {
	return driver.Connect(ctx, to)
}

func (network) NewPoller() (driver.Poller, error) { return &poller{Mailbox: driver.NewMailbox()}, nil }

type poller struct {
	*driver.Mailbox
	goroutines sync.WaitGroup
}

func (p *poller) Close() { p.goroutines.Wait() }

func (p *poller) Adopt(s driver.Socket, events driver.Events) (driver.Stream, error) {
	return newStream(p, s.(net.Conn), events), nil
}

func (p *poller) Watch(port driver.Port, ready func()) (driver.Gate, error) {
	return newGate(p, port.(net.Listener), ready), nil
}
