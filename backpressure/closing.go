package backpressure

import (
	"crypto/tls"
	"io"
	"io/fs"
	"time"
)

type (
	errorCloser interface{ CloseWithError(error) error }
	// pendingFile is google/renameio's, whose Close may put it in place.
	pendingFile interface {
		CloseAtomicallyReplace() error
		Cleanup() error
	}
)

// closeOnlyReleases reports whether closeWith, given a cause, is known to add nothing to the output.
func closeOnlyReleases(c io.Closer) bool {
	switch c.(type) {
	case errorCloser, fs.File, interface{ SetDeadline(time.Time) error }:
		return true
	default:
		return false
	}
}

// closeWith closes c so that the other side sees a cause, where c has a way.
func closeWith(c io.Closer, cause error) error {
	if cause == nil {
		return c.Close()
	}
	switch c := c.(type) {
	case errorCloser:
		return c.CloseWithError(cause)
	case *tls.Conn: // its own Close says close_notify, which vouches for the data
		return closeWith(c.NetConn(), cause)
	case pendingFile:
		return c.Cleanup()
	case interface{ SetLinger(int) error }:
		_ = c.SetLinger(0) // failing that, the peer gets a FIN
	}
	return c.Close()
}
