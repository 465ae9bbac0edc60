package tlsstream

import (
	"io"
	"net"
	"syscall"
	"time"
)

// wire is what crypto/tls takes for the network. During a step of the handshake it
// is that goroutine's, and otherwise the loop's.
type wire struct {
	in, next      []byte // the input, in this order
	ended         bool
	await         func() error   // blocks until there is input; nil after the handshake
	write         func(p []byte) // takes everything, as crypto/tls never forgets a failed write
	local, remote net.Addr
}

// errNoInput is temporary, which crypto/tls does forget.
var errNoInput error = syscall.EAGAIN

func (w *wire) Read(p []byte) (int, error) {
	for len(w.in) == 0 {
		switch {
		case len(w.next) > 0:
			w.in, w.next = w.next, nil
			continue
		case w.ended:
			return 0, io.EOF
		case w.await == nil:
			return 0, errNoInput
		}
		if err := w.await(); err != nil {
			return 0, err
		}
	}
	n := copy(p, w.in)
	w.in = w.in[n:]
	return n, nil
}

func (w *wire) Write(p []byte) (int, error) {
	w.write(p)
	return len(p), nil
}

func (w *wire) LocalAddr() net.Addr  { return w.local }
func (w *wire) RemoteAddr() net.Addr { return w.remote }

// The loop owns the socket and its deadlines.
func (*wire) Close() error                     { return nil }
func (*wire) SetDeadline(time.Time) error      { return nil }
func (*wire) SetReadDeadline(time.Time) error  { return nil }
func (*wire) SetWriteDeadline(time.Time) error { return nil }
