package tlsstream

import (
	"io"
	"net"
	"syscall"
	"time"

	"github.com/rota/rota/internal/wire/tlsrecord"
)

// wire is what crypto/tls takes for the network. During a step of the handshake it
// is that goroutine's, and otherwise the loop's.
type wire struct {
	in, next      []byte // the input, in this order
	ended         bool
	await         func() error   // blocks until there is input; nil after the handshake
	write         func(p []byte) // takes everything, as crypto/tls never forgets a failed write
	local, remote net.Addr

	// These are for a takeover, and used only during the handshake.
	record recordCursor
	keys   *tlsrecord.KeyLog
	sent   []byte // since the server's secret was known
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
	if w.await != nil { // crypto/tls must read nothing past the handshake's last record
		p = p[:w.record.advance(w.in[:min(len(p), len(w.in))])]
	}
	n := copy(p, w.in)
	w.in = w.in[n:]
	return n, nil
}

func (w *wire) Write(p []byte) (int, error) {
	if w.keys != nil && w.keys.Server != nil {
		w.sent = append(w.sent, p...)
	}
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

// recordCursor is a place in a stream of records.
type recordCursor struct {
	header uint8 // bytes of it that have passed
	left   uint16
}

// advance passes over p up to the end of the current record, and returns how much that is.
func (c *recordCursor) advance(p []byte) (n int) {
	for ; n < len(p) && c.header < headerSize; n++ {
		c.header, c.left = c.header+1, c.left<<8|uint16(p[n]) // which ends as the last two bytes
	}
	if c.header < headerSize {
		return n
	}
	body := min(int(c.left), len(p)-n)
	c.left -= uint16(body)
	if c.left == 0 {
		c.header = 0
	}
	return n + body
}
