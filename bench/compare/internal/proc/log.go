//go:build linux

package proc

import (
	"bytes"
	"net/netip"
	"regexp"
)

const (
	logTailSize  = 8 << 10 // Enough for a panic's message and stack.
	maxListeners = 16
)

var announcement = regexp.MustCompile(`\bmsg=serving protocol=(\S+) address=(127\.0\.0\.1:\d+)\s`)

type listener struct {
	protocol string
	address  netip.AddrPort
}

// serverLog receives a server's output. It picks out announcements and keeps
// the end for error reports, and it never makes the server wait.
type serverLog struct {
	listeners chan listener
	tail      []byte
	line      []byte // Not yet ended by a newline.
}

func newServerLog() *serverLog {
	return &serverLog{listeners: make(chan listener, maxListeners)}
}

func (l *serverLog) Write(p []byte) (int, error) {
	l.tail = appendBounded(l.tail, p)
	for piece := range bytes.Lines(p) {
		l.line = appendBounded(l.line, piece)
		if bytes.HasSuffix(piece, []byte("\n")) {
			l.scan(l.line)
			l.line = l.line[:0]
		}
	}
	return len(p), nil
}

func (l *serverLog) scan(line []byte) {
	match := announcement.FindSubmatch(line)
	if match == nil {
		return
	}
	address, err := netip.ParseAddrPort(string(match[2]))
	if err != nil {
		return
	}
	select {
	case l.listeners <- listener{protocol: string(match[1]), address: address}:
	default:
	}
}

func appendBounded(kept, more []byte) []byte {
	kept = append(kept, more...)
	return kept[max(0, len(kept)-logTailSize):]
}
