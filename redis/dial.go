package redis

import (
	"context"
	"crypto/tls"
	"net"
	"syscall"
)

type dialer = func(ctx context.Context, network, address string) (net.Conn, error)

// exposingSockets lets go-redis see that the server has closed an idle TLS connection, as it does for a plain one.
// It would otherwise send the next messages on it, and those cannot be sent again.
func exposingSockets(dial dialer) dialer {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if encrypted, ok := conn.(*tls.Conn); ok && err == nil {
			return exposedConn{encrypted}, nil
		}
		return conn, err
	}
}

type exposedConn struct{ *tls.Conn }

func (c exposedConn) SyscallConn() (syscall.RawConn, error) {
	return c.NetConn().(syscall.Conn).SyscallConn()
}
