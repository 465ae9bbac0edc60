package bench_test

import (
	"net"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rota/rota/bench"
)

func TestAFullListenQueueTimesOutTheConnection(t *testing.T) {
	t.Parallel()
	// Nobody accepts, and the queue holds only the run's first connection.
	ln := listen(t).(*net.TCPListener)
	defer ln.Close()
	raw, err := ln.SyscallConn()
	if err == nil {
		_ = raw.Control(func(fd uintptr) { err = unix.Listen(int(fd), 0) })
	}
	if err != nil {
		t.Fatal(err)
	}
	cfg := bench.Config{URL: ln.Addr().String(), Connections: 1, Requests: 3, Timeout: 300 * time.Millisecond}
	r := run(t, cfg)
	if wantCounts(t, r, bench.Counts{Timeouts: 1, ConnectionErrors: 2}); r.Errors[bench.CauseConnectTimeout] != 2 || r.Reconnects != 0 {
		t.Errorf("errors %v, %d reconnects", r.Errors, r.Reconnects)
	}
}
