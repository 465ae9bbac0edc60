package portable

import (
	"net"

	"github.com/rota/rota/internal/driver"
)

// acceptAhead is how many connections may wait for the loop, so that it gets them in batches.
const acceptAhead = 32

type arrival struct {
	conn net.Conn
	err  error
}

type gate struct {
	listener net.Listener
	arrivals chan arrival
	retry    chan struct{} // the loop has seen the last error
	closed   chan struct{}
	failed   bool // the loop's own
}

func newGate(p *poller, listener net.Listener, ready func()) *gate {
	g := &gate{
		listener: listener,
		arrivals: make(chan arrival, acceptAhead),
		retry:    make(chan struct{}, 1),
		closed:   make(chan struct{}),
	}
	go g.accept(p.Notice(func() {
		if len(g.arrivals) > 0 {
			ready()
		}
	}))
	return g
}

func (g *gate) accept(notice *driver.Notice) {
	defer close(g.arrivals)
	for {
		conn, err := g.listener.Accept()
		g.arrivals <- arrival{conn, err}
		if notice.Post(); err != nil {
			select {
			case <-g.retry:
			case <-g.closed:
				return
			}
		}
	}
}

func (g *gate) Accept() (driver.Socket, error) {
	if g.failed {
		g.failed = false
		g.retry <- struct{}{}
	}
	select {
	case a := <-g.arrivals:
		g.failed = a.err != nil
		return a.conn, a.err
	default:
		return nil, nil
	}
}

func (g *gate) Close() error {
	held, err := g.stop()
	for _, conn := range held {
		conn.Close()
	}
	return err
}

func (g *gate) Surrender() []driver.Socket {
	held, _ := g.stop() // the port is closed either way
	return held
}

func (g *gate) stop() (held []driver.Socket, err error) {
	close(g.closed)
	err = g.listener.Close()
	for a := range g.arrivals {
		if a.err == nil {
			held = append(held, a.conn)
		}
	}
	return held, err
}
