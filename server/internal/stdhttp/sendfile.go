package stdhttp

import (
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"syscall"
	"time"

	"github.com/rota/rota/internal/loop/buffer"
)

// minSendfile is the size from which sendfile repays the system calls that set it up.
const minSendfile = 128 << 10

// ReadFrom sends a large file by sendfile where it can. That is called on the handler's
// goroutine, through a second handle on the socket, as a slow disk must not stall the loop.
func (w *responseWriter) ReadFrom(source io.Reader) (n int64, err error) {
	if !readsFile(source) {
		return buffer.Copy(w, source)
	}
	if w.awaitsStart() {
		// Nothing is sent before the file has proved readable, and its type is known.
		if n, err = buffer.Copy(w, io.LimitReader(source, sniffed)); err != nil || n < sniffed {
			return n, err
		}
	}
	sent, err := w.sendFile(source)
	if err != nil {
		return n + sent, err
	}
	rest, err := buffer.Copy(w, source)
	return n + sent + rest, err
}

// awaitsStart reports whether the head still depends on the start of the body.
func (w *responseWriter) awaitsStart() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return !w.sealed
}

func readsFile(source io.Reader) bool {
	if limited, ok := source.(*io.LimitedReader); ok {
		source = limited.R
	}
	file, ok := source.(interface { // not *os.File, as io.Copy passes a wrapper of one
		syscall.Conn
		io.Seeker
		Stat() (os.FileInfo, error)
	})
	if !ok {
		return false
	}
	info, err := file.Stat()
	return err == nil && info.Mode().IsRegular()
}

// sendFile sends up to the declared length, or nothing where sendfile does not apply.
func (w *responseWriter) sendFile(source io.Reader) (sent int64, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	x, most := w.call, w.head.length-w.written
	if most < minSendfile || !w.mayHijack || w.isHead || !w.head.allowsBody() {
		return 0, nil
	}
	if err := w.flush(); err != nil {
		return 0, err
	}
	var socket net.Conn
	x.inTask(func() { socket = x.lendSocket() })
	if socket == nil {
		return 0, nil
	}
	// sendfile sees through one LimitedReader, but not two.
	part := &io.LimitedReader{R: source, N: most}
	if outer, ok := source.(*io.LimitedReader); ok {
		part.R, part.N = outer.R, min(most, outer.N)
		defer func() { outer.N -= sent }()
	}
	sent, err = w.copyTo(socket, part)
	socket.Close()
	w.written += sent
	x.inTask(func() {
		x.socket, x.r.Response.Written = nil, x.r.Response.Written+sent
		if err != nil {
			x.Abandon(errors.Join(http.ErrAbortHandler, err))
		}
	})
	return sent, err
}

// copyTo fails at the handler's deadline or, without one, once the client has taken nothing for the write timeout.
func (w *responseWriter) copyTo(socket net.Conn, part *io.LimitedReader) (sent int64, err error) {
	x := w.call
	timeout := x.service.Cfg.WriteTimeout
	for movedAt := time.Now(); err == nil; err = x.out.Err() {
		_ = socket.SetWriteDeadline(time.Now().Add(min(timeout, time.Second/4))) // the write reports a closed socket
		n, err := copyResumably(socket, part)
		sent += n
		if n > 0 {
			movedAt = time.Now()
		}
		if !errors.Is(err, os.ErrDeadlineExceeded) || time.Since(movedAt) >= timeout && x.out.Deadline().IsZero() {
			return sent, err
		}
	}
	return sent, err
}

// copyResumably leaves the file at the first byte that was not sent. Where package net
// cannot use sendfile, as on a Unix socket, it reads further than it writes.
func copyResumably(socket net.Conn, part *io.LimitedReader) (int64, error) {
	before := part.N
	sent, err := io.Copy(socket, part)
	if unsent := before - part.N - sent; unsent > 0 {
		if _, err := part.R.(io.Seeker).Seek(-unsent, io.SeekCurrent); err != nil {
			return sent, err
		}
		part.N += unsent
	}
	return sent, err
}

func (x *Call) lendSocket() net.Conn {
	if x.failure == nil && !x.interrupted {
		x.socket = x.r.Owner.LendSocket()
	}
	return x.socket
}
