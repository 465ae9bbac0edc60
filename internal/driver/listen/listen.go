// Package listen opens the listening sockets of the real drivers: new ones, those that
// systemd passed, and those of another process.
package listen

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/internal/driver/sockets"
)

// Bound is a listener of the operating system.
type Bound struct {
	net.Listener
	socketFile fs.FileInfo // nil unless binding made one
	path       string      // of that file
	shared     bool
	inherited  bool
}

// Bind listens on at, through the socket that systemd passed for it if there is one, which is
// never shared. It takes over the file of a Unix socket only if nobody answers there.
func Bind(at driver.Address) (*Bound, error) {
	if p, err := activate(at); err != nil {
		return nil, err
	} else if p != nil {
		return p.listen()
	}
	cfg := net.ListenConfig{KeepAlive: sockets.KeepAlivePeriod, Control: sockets.Control}
	if at.Sharing == driver.FurtherShared {
		cfg.Control = func(network, name string, raw syscall.RawConn) error {
			return errors.Join(sockets.Control(network, name, raw), sockets.ReusePort(raw))
		}
	}
	cfg.SetMultipathTCP(false) // it ignores the bound on unsent bytes
	ln, err := cfg.Listen(context.Background(), at.Network+at.Family, at.Name)
	if err != nil && at.Network == "unix" && abandoned(at.Name) && os.Remove(at.Name) == nil {
		ln, err = cfg.Listen(context.Background(), at.Network, at.Name)
	}
	if err != nil {
		return nil, err
	}
	bound := &Bound{Listener: ln}
	if unix, ok := ln.(*net.UnixListener); ok {
		unix.SetUnlinkOnClose(false)
		bound.socketFile, _ = os.Lstat(at.Name) // an abstract socket has none
	}
	if bound.socketFile != nil {
		bound.path = absolute(at.Name)
	}
	if tcp, ok := ln.(*net.TCPListener); ok && at.Sharing == driver.FirstShared {
		raw, _ := tcp.SyscallConn() // it fails only without a socket
		if err := sockets.ReusePort(raw); err != nil {
			return nil, errors.Join(err, ln.Close())
		}
		bound.shared = true
	}
	return bound, nil
}

// Accept also bounds the unsent bytes of connections that reached an inherited socket before its own bound did.
func (b *Bound) Accept() (net.Conn, error) {
	conn, err := b.Listener.Accept()
	if tcp, ok := conn.(*net.TCPConn); ok && b.inherited {
		sockets.BoundUnsentOn(tcp)
	}
	return conn, err
}

// Shared reports whether it is the first of a group.
func (b *Bound) Shared() bool { return b.shared }

// Close removes the socket's file and closes the listener.
func (b *Bound) Close() error {
	b.Unlink()
	return b.Listener.Close()
}

// Unlink removes the socket's file, unless another process has replaced it.
// Call it while the socket is open, which keeps its inode from being reused.
func (b *Bound) Unlink() {
	if b.socketFile == nil {
		return
	}
	// The two differ once the working folder, or a link to it, has changed.
	for _, path := range []string{b.path, b.Addr().String()} {
		if now, err := os.Lstat(path); err == nil && os.SameFile(now, b.socketFile) {
			_ = os.Remove(path) // the next Bind takes over what is left
		}
	}
}

func abandoned(path string) bool {
	if info, err := os.Lstat(path); err != nil || info.Mode()&fs.ModeSocket == 0 {
		return false
	}
	conn, err := net.DialTimeout("unix", path, time.Second)
	if err == nil {
		conn.Close()
	}
	return errors.Is(err, syscall.ECONNREFUSED)
}

// Inherit takes over the descriptor of a listening socket. A Unix socket's file stays its maker's.
func Inherit(fd int) (*Bound, error) { return inherit(os.NewFile(uintptr(fd), "listener")) }

func inherit(file *os.File) (*Bound, error) {
	ln, err := net.FileListener(file)
	if err := cmp.Or(err, file.Close()); err != nil {
		return nil, err
	}
	return &Bound{Listener: ln, inherited: true}, nil
}
