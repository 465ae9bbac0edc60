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

type listener struct {
	socket   net.Listener
	arrivals chan arrival
	retry    chan struct{} // the loop has seen the last error
	closed   chan struct{}
	failed   bool // the loop's own
}

func newListener(p *poller, socket net.Listener, ready func()) *listener {
	ln := &listener{
		socket:   socket,
		arrivals: make(chan arrival, acceptAhead),
		retry:    make(chan struct{}, 1),
		closed:   make(chan struct{}),
	}
	go ln.accept(p.Notice(func() {
		if len(ln.arrivals) > 0 {
			ready()
		}
	}))
	return ln
}

func (ln *listener) accept(notice *driver.Notice) {
	defer close(ln.arrivals)
	for {
		conn, err := ln.socket.Accept()
		ln.arrivals <- arrival{conn, err}
		notice.Post()
		if err != nil {
			select {
			case <-ln.retry:
			case <-ln.closed:
				return
			}
		}
	}
}

func (ln *listener) Accept() (driver.Socket, error) {
	if ln.failed {
		ln.failed = false
		ln.retry <- struct{}{}
	}
	select {
	case a := <-ln.arrivals:
		ln.failed = a.err != nil
		return a.conn, a.err
	default:
		return nil, nil
	}
}

func (ln *listener) Waiting() int { return len(ln.arrivals) }

func (ln *listener) Close() error {
	held, err := ln.stop()
	for _, conn := range held {
		conn.Close()
	}
	return err
}

func (ln *listener) TakePending() []driver.Socket {
	held, _ := ln.stop() // the port is closed either way
	return held
}

func (ln *listener) stop() (held []driver.Socket, err error) {
	close(ln.closed)
	err = ln.socket.Close()
	for a := range ln.arrivals {
		if a.err == nil {
			held = append(held, a.conn)
		}
	}
	return held, err
}
