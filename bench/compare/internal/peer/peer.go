// Package peer holds what the peer servers have in common, so that they do the
// same work as one another and the harness can treat them like "rota demo".
package peer

import (
	"log/slog"
	"net"
	"os"
	"time"
)

// Address is where every peer listens: a free port on loopback.
const Address = "127.0.0.1:0"

// Timeouts are on, as in production, and long enough never to fire in a trial.
const (
	ReadTimeout  = 30 * time.Second
	WriteTimeout = 30 * time.Second
	IdleTimeout  = 2 * time.Minute
)

var logger = slog.New(slog.NewTextHandler(os.Stderr, nil))

// Announce logs a ready listener the way "rota demo" does.
func Announce(protocol, address string) {
	logger.Info("serving", "protocol", protocol, "address", address)
}

// Listen opens and announces a listener, or ends the process.
func Listen(protocol string) net.Listener {
	listener, err := net.Listen("tcp4", Address)
	if err != nil {
		Fail(err)
	}
	Announce(protocol, listener.Addr().String())
	return listener
}

// Fail logs why the peer stopped serving and ends the process.
func Fail(err error) {
	logger.Error("stopped", "error", err)
	os.Exit(1)
}
