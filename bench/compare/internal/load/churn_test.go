//go:build linux

package load

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// serveOnce answers the request of the nth connection, from 1, and closes it.
func serveOnce(t *testing.T, reply func(n int64, conn net.Conn) string) int {
	t.Helper()
	var count atomic.Int64
	return serve(t, func(conn net.Conn) {
		if r, err := http.ReadRequest(bufio.NewReader(conn)); err == nil && r.Close {
			_, _ = io.WriteString(conn, reply(count.Add(1), conn))
		}
	})
}

func TestChurnSpreadsItsConnectionsAndLeavesNoneInTimeWait(t *testing.T) {
	var served atomic.Int64
	var sources sync.Map
	port := serveOnce(t, func(n int64, conn net.Conn) string {
		served.Add(1)
		sources.Store(conn.RemoteAddr().(*net.TCPAddr).IP.String(), true)
		return strings.Replace(goodReply, ":05", fmt.Sprintf(":%02d", n%60), 1) // The date may change.
	})
	result, err := Churn(t.Context(), Job{Port: port, Connections: manySources, Duration: 20 * time.Millisecond, Path: "/plaintext"}, func() {})
	if want := served.Load() - 1; err != nil || result.Replies != want { // One was the probe.
		t.Fatalf("counted %d replies, want %d; error %v", result.Replies, want, err)
	}
	for n := range manySources {
		if _, ok := sources.Load(fmt.Sprint("127.0.0.", nthSource(n))); !ok {
			t.Errorf("nothing came from source %d", nthSource(n))
		}
	}
	sockets, err := os.ReadFile("/proc/net/tcp")
	if err != nil {
		t.Fatal(err)
	}
	// The port may have had an earlier user, so a few prove nothing.
	waiting := regexp.MustCompile(fmt.Sprintf(`:%04X (\S+ )?06 `, port)).FindAll(sockets, -1)
	if len(waiting) >= manySources {
		t.Errorf("%d sockets are in TIME_WAIT", len(waiting))
	}
}

func TestChurnFailsOnABadReplyAfterGoodOnes(t *testing.T) {
	for bad, want := range map[string]error{
		"":                                      ErrLost,
		goodReply[:len(goodReply)-1]:            ErrWrongReply,
		goodReply + "x":                         ErrWrongReply,
		strings.Replace(goodReply, "!", "?", 1): ErrWrongReply,
	} {
		port := serveOnce(t, func(n int64, _ net.Conn) string {
			if n == 5 {
				return bad
			}
			return goodReply
		})
		if _, err := Churn(t.Context(), Job{Port: port, Connections: 2, Duration: 30 * time.Second, Path: "/plaintext"}, func() {}); !errors.Is(err, want) {
			t.Errorf("with %q: got %v, want %v", bad, err, want)
		}
	}
}
