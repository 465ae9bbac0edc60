package bench

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"syscall"

	"github.com/rota/rota/bench/internal/h2client"
	"github.com/rota/rota/bench/internal/reply"
)

var (
	errServerClosed = errors.New("the server closed the connection")
	errTimeout      = errors.New("no reply came in time")
)

// causeOf takes whether err ended an attempt to connect with TLS.
func causeOf(err error, handshaking bool) Cause {
	errno, _ := errors.AsType[syscall.Errno](err)
	op, _ := errors.AsType[*net.OpError](err)
	switch {
	case errors.Is(err, reply.ErrUpgrade):
		return CauseUpgrade
	case errors.Is(err, h2client.ErrNotHTTP2):
		return CauseNoHTTP2
	case errors.Is(err, h2client.ErrGoAway):
		return CauseGoAway
	case errors.Is(err, h2client.ErrReset):
		return CauseStreamReset
	case errors.Is(err, reply.ErrBad):
		return CauseBadReply
	case systemCauses[errno] != "":
		return systemCauses[errno]
	case errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, context.DeadlineExceeded):
		return CauseConnectTimeout
	case errors.Is(err, errServerClosed) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
		return CauseClosed
	case handshaking && errno == 0 || op != nil && op.Op == "remote error": // an alert, which can follow a handshake
		return CauseTLS
	default:
		return CauseOther
	}
}
