// Package sockets dials the operating system's sockets, and sets the options that both real drivers give them.
package sockets

import (
	"context"
	"fmt"
	"net"
	"syscall"
	"time"

	"github.com/rota/rota/internal/driver"
)

// KeepAlivePeriod is the default quiet time before TCP probes a peer, and between probes.
const KeepAlivePeriod = 15 * time.Second

// Dial looks up to, and blocks until it is connected.
func Dial(ctx context.Context, to driver.Address) (net.Conn, error) {
	if to.Network == driver.Systemd {
		return nil, fmt.Errorf("dial systemd:%s: a socket from systemd can only be listened on", to.Name)
	}
	dialer := net.Dialer{KeepAlive: KeepAlivePeriod, Control: Control}
	return dialer.DialContext(ctx, to.Network+to.Family, to.Name)
}

// Control is [BoundUnsent] as the Control function of a dialer or a listener.
func Control(network, _ string, raw syscall.RawConn) error {
	if network == "unix" {
		return nil
	}
	return raw.Control(BoundUnsent)
}

// BoundUnsentOn is [BoundUnsent] for a socket of package net.
func BoundUnsentOn(socket syscall.Conn) {
	if raw, err := socket.SyscallConn(); err == nil {
		_ = raw.Control(BoundUnsent) // it fails only on a closed socket
	}
}
