package reactor

import (
	"errors"
	"fmt"
	"net"
	"os"
)

var (
	// ErrClosed is the result of using a connection that was closed, or of writing
	// to one that was half-closed. It is [net.ErrClosed].
	ErrClosed = net.ErrClosed
	// ErrReadTimeout is the cause when a read timeout closed a connection.
	// It matches [os.ErrDeadlineExceeded].
	ErrReadTimeout = fmt.Errorf("the peer sent nothing in time: %w", os.ErrDeadlineExceeded)
	// ErrWriteTimeout is the cause when the peer took no output for
	// [Config.WriteTimeout]. It matches [os.ErrDeadlineExceeded].
	ErrWriteTimeout = fmt.Errorf("the peer stopped reading: %w", os.ErrDeadlineExceeded)
	// ErrHandshakeTimeout means that a TLS handshake took longer than
	// [Config.HandshakeTimeout]. It matches [os.ErrDeadlineExceeded].
	ErrHandshakeTimeout = fmt.Errorf("the handshake took too long: %w", os.ErrDeadlineExceeded)
	// ErrAborted is the cause when [Conn.Abort] was given none.
	ErrAborted = errors.New("the connection was aborted")

	errHandlerPanicked = fmt.Errorf("%w: its handler panicked", ErrAborted)
)
