package portable

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/internal/driver/sockets"
	"github.com/rota/rota/internal/loop/budget"
	"github.com/rota/rota/internal/loop/buffer"
)

const (
	// idleReadSize is what a quiet connection holds: a blocking read needs its buffer in advance.
	idleReadSize = 2 << 10
	writeSize    = 64 << 10
)

// socket is what TCP and Unix connections share.
type socket interface {
	net.Conn
	syscall.Conn
	CloseWrite() error
	SetReadBuffer(bytes int) error
	SetWriteBuffer(bytes int) error
}

type outcome struct {
	buf *buffer.Bytes
	n   int
	err error
}

// stream has at most one read and one write under way, so its channels never fill.
type stream struct {
	socket
	poller        *poller
	notice        *driver.Notice
	readSizes     chan int
	read, written chan outcome

	// The rest is the loop's own.
	events             driver.Events // nil once nothing more may be reported
	reading, requested bool
	ended              bool
	writing            bool    // the outcome of a Send has yet to be reported
	lastWrite          outcome // and is here, if it has been taken from written
	taken              bool
	readSize           int
	writeErr           error // waits behind the input that came before it
}

func newStream(p *poller, conn net.Conn, events driver.Events) *stream {
	s := &stream{
		socket: conn.(socket), poller: p, events: events, readSize: idleReadSize,
		readSizes: make(chan int, 1), read: make(chan outcome, 1), written: make(chan outcome, 1),
	}
	s.notice = p.Notice(s.report)
	p.goroutines.Go(func() {
		for size := range s.readSizes {
			buf := buffer.Get(size)
			n, err := s.Read(buf.B[:size])
			s.read <- outcome{buf, n, err}
			s.notice.Post()
		}
	})
	return s
}

func (s *stream) report() {
	if len(s.written) > 0 {
		s.takeWritten()
		s.writeErr = s.lastWrite.err
	}
	if s.events != nil && s.reading && len(s.read) > 0 {
		s.reportRead(<-s.read)
	}
	switch {
	case s.events == nil:
	case s.writeErr != nil && (!s.reading || s.ended):
		s.fail(s.writeErr)
	case s.writeErr == nil && s.taken:
		s.writing, s.taken = false, false
		s.events.Sent(s.lastWrite.n)
	}
}

func (s *stream) takeWritten() { s.lastWrite, s.taken = <-s.written, true }

func (s *stream) reportRead(done outcome) {
	defer done.buf.Put()
	switch {
	case done.n > 0:
		s.readSize = idleReadSize
		if done.n >= idleReadSize {
			s.readSize = budget.Piece(driver.ReadSize)
		}
		s.events.Received(done.buf.B[:done.n:done.n])
		s.requested = false
		s.SetReading(s.reading)
	case s.writeErr != nil && !errors.Is(s.writeErr, syscall.EPIPE): // it took the reset, so the read ended as at a FIN
		s.fail(s.writeErr)
	case errors.Is(done.err, io.EOF):
		s.ended = true
		s.events.Ended()
	default:
		s.fail(done.err)
	}
}

func (s *stream) fail(err error) {
	events := s.events
	s.events = nil
	events.Failed(err)
}

func (s *stream) SetEvents(events driver.Events) { s.events = events }

func (s *stream) SetReading(on bool) {
	switch s.reading = on; {
	case !on && s.writeErr != nil:
		s.notice.Post()
	case !on || s.events == nil:
	case !s.requested:
		s.requested = true
		s.readSizes <- s.readSize
	default:
		s.notice.Post() // a read may have finished during the pause
	}
}

func (s *stream) Send(bufs [][]byte) (int, error) {
	size, most := 0, budget.Send(writeSize)
	for _, p := range bufs {
		size = min(size+len(p), most)
	}
	buf := buffer.Get(size)
	for _, p := range bufs {
		buf.B = append(buf.B, p[:min(len(p), size-len(buf.B))]...)
	}
	s.writing = true
	s.poller.goroutines.Go(func() {
		n, err := s.Write(buf.B)
		buf.Put()
		s.written <- outcome{n: n, err: err}
		s.notice.Post()
	})
	return 0, nil
}

// InterruptSend leaves a failure for the socket's next owner to meet.
func (s *stream) InterruptSend() (sent int) {
	if !s.writing {
		return 0
	}
	if !s.taken {
		_ = s.SetWriteDeadline(time.Unix(1, 0)) // it fails only on a closed socket, whose write has ended too
		s.takeWritten()
		_ = s.SetWriteDeadline(time.Time{})
	}
	s.writing, s.taken = false, false
	return s.lastWrite.n
}

func (s *stream) Unsent() int { return s.askKernel(sockets.Unsent) }

func (s *stream) askKernel(count func(fd uintptr) int) (n int) {
	if raw, err := s.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { n = count(fd) }) // a closed socket holds nothing
	}
	return n
}

// HasInput stops the goroutine's read for a moment, or bytes could be missed on their way from the kernel to the loop.
func (s *stream) HasInput() bool {
	last := s.interruptRead()
	if !errors.Is(last.err, os.ErrDeadlineExceeded) {
		s.read <- last // the goroutine's notice is still to be seen
		return true
	}
	last.buf.Put()
	waiting := s.askKernel(sockets.Unread) > 0
	s.readSizes <- s.readSize
	return waiting
}

// interruptRead ends the read that was requested, and takes its outcome.
func (s *stream) interruptRead() outcome {
	_ = s.SetReadDeadline(time.Unix(1, 0)) // it fails only on a closed socket, whose read has ended too
	last := <-s.read
	_ = s.SetReadDeadline(time.Time{})
	return last
}

// Retry has nothing to start: the goroutines never stop trying.
func (s *stream) Retry() { s.notice.Post() }

func (s *stream) SetOption(option driver.Option, value int) error {
	switch tcp, isTCP := s.socket.(*net.TCPConn); {
	case option == driver.ReadBuffer:
		return s.SetReadBuffer(value)
	case option == driver.WriteBuffer:
		return s.SetWriteBuffer(value)
	case !isTCP:
		return nil
	case option == driver.NoDelay:
		return tcp.SetNoDelay(value != 0)
	default:
		period := time.Duration(value) * time.Second
		return tcp.SetKeepAliveConfig(net.KeepAliveConfig{Enable: value > 0, Idle: period, Interval: period})
	}
}

func (s *stream) Release(reset bool) {
	if tcp, isTCP := s.socket.(*net.TCPConn); isTCP && reset {
		_ = tcp.SetLinger(0) // failing that, the peer gets a FIN
	}
	s.events = nil
	close(s.readSizes)
	s.Close()
}

func (s *stream) Detach() (_ driver.Socket, unread []byte) {
	if s.requested {
		last := s.interruptRead()
		unread = bytes.Clone(last.buf.B[:last.n])
		last.buf.Put()
	}
	s.events = nil
	close(s.readSizes)
	return s.socket, unread
}
