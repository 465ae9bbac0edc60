package e2e

import (
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
)

// mostAhead is how far a producer may lead its reader: the network's buffers, the watermarks of
// the connection and of an HTTP/2 stream, and a piece in each layer.
const mostAhead = 640 << 10

// ledger is the server's side of the checks. It reports to the log, which also works from another process.
type ledger struct {
	heldUp  atomic.Bool // a handler has blocked its loop
	proxied atomic.Bool // so a GET may be sent again
	log     *slog.Logger
	open    atomic.Int64 // handlers and connections that have begun and not ended
	crashes atomic.Int64
	// readers has, by key, the *atomic.Int64 of bytes that a client in this process has read.
	readers sync.Map

	mu     sync.Mutex
	recent [256]keptString
	next   int
}

type keptString struct{ given, copied string }

func (l *ledger) require(holds bool, format string, args ...any) {
	if !holds {
		l.log.Error("a guarantee is broken: " + fmt.Sprintf(format, args...))
	}
}

// enter keeps the string that the server gave for a request's key.
func (l *ledger) enter(method, key string) (leave func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, kept := range l.recent {
		if kept.given != kept.copied || kept.copied == key {
			l.require(kept.given == kept.copied, "the string %q changed to %q", kept.copied, kept.given)
			l.require(kept.copied != key || method == "GET" && l.proxied.Load(), "request %s was handled twice", key)
		}
	}
	l.recent[l.next%len(l.recent)] = keptString{key, strings.Clone(key)}
	l.next++
	l.open.Add(1)
	return func() { l.open.Add(-1) }
}

func (l *ledger) produced(key uint64, bytes int) {
	if read, watched := l.readers.Load(key); watched {
		ahead := int64(bytes) - read.(*atomic.Int64).Load()
		l.require(ahead <= mostAhead, "request %d is %d bytes ahead of its reader", key, ahead)
	}
}

// deliberate marks the failures that handlers make on purpose.
const deliberate = "deliberate"

func (l *ledger) crash() {
	l.crashes.Add(1)
	panic(deliberate)
}
