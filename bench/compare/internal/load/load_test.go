//go:build linux

package load

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/gobwas/ws"
)

const goodReply = "HTTP/1.1 200 OK\r\nDate: Mon, 02 Jan 2006 15:04:05 GMT\r\n" +
	"Content-Type: text/plain\r\nContent-Length: 13\r\n\r\nHello, World!"

// serve runs handle for each connection to a loopback port, then closes it.
func serve(t *testing.T, handle func(net.Conn)) int {
	t.Helper()
	listener, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var running sync.WaitGroup
	running.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			running.Go(func() {
				defer conn.Close()
				handle(conn)
			})
		}
	})
	t.Cleanup(func() {
		listener.Close()
		running.Wait()
	})
	return listener.Addr().(*net.TCPAddr).Port
}

// script answers the nth request of each connection, from 0, with reply(n).
// The reply "close" hangs up.
func script(t *testing.T, path string, reply func(n int) string) int {
	t.Helper()
	return serve(t, answer(path, reply))
}

func answer(path string, reply func(n int) string) func(net.Conn) {
	return func(conn net.Conn) {
		if path == WebSocket {
			_, _ = ws.Upgrade(conn) // The client reports a failure.
		}
		buffer := make([]byte, len(request(path)))
		for n := 0; ; n++ {
			if _, err := io.ReadFull(conn, buffer); err != nil {
				return
			}
			text := reply(n)
			if text == "close" {
				return
			}
			_, _ = io.WriteString(conn, text)
		}
	}
}

func run(ctx context.Context, job Job) (Result, error) { return Bench(ctx, job, func() {}) }

// greet reads as many bytes as request has, and sends reply.
func greet(conn net.Conn, request, reply string) {
	if _, err := io.ReadFull(conn, make([]byte, len(request))); err == nil {
		_, _ = io.WriteString(conn, reply) // the client reports a failure
	}
}

func TestRunFailsOnABadReplyAfterGoodOnes(t *testing.T) {
	tests := []struct {
		name, path, good, bad string
		want                  error
	}{
		{"changed echo", Echo, echoMessage, strings.Replace(echoMessage, "a", "A", 1), ErrWrongReply},
		{"changed frame", WebSocket, string(echoedFrame), strings.Replace(string(echoedFrame), "a", "A", 1), ErrWrongReply},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			port := script(t, test.path, func(n int) string {
				if n == 3 {
					return test.bad
				}
				return test.good
			})
			_, err := run(t.Context(), Job{Port: port, Connections: 1, Interval: time.Millisecond, Duration: 8 * time.Millisecond, Depth: 1, Path: test.path})
			if !errors.Is(err, test.want) || !strings.Contains(err.Error(), "bad_reply:1]") && !strings.Contains(err.Error(), "bad_reply:2]") {
				t.Errorf("got %v, want %v for every fourth reply", err, test.want)
			}
		})
	}
}

func TestRunFailsOnADroppedRequest(t *testing.T) {
	defer func(original time.Duration) { replyTimeout = original }(replyTimeout)
	replyTimeout = 200 * time.Millisecond
	port := script(t, Echo, func(n int) string {
		if n == 1 {
			return ""
		}
		return echoMessage
	})
	_, err := run(t.Context(), Job{Port: port, Connections: 1, Depth: 1, Path: Echo, Duration: 3 * replyTimeout})
	if !errors.Is(err, ErrLost) {
		t.Errorf("got %v, want %v", err, ErrLost)
	}
}

func TestRunRejectsAServerThatIsAlwaysWrong(t *testing.T) {
	for _, change := range [][2]string{{"200", "404"}, {"World", "Earth"}, {"plain", "html"}, {"Date", "Data"}} {
		port := script(t, "/plaintext", func(int) string { return strings.Replace(goodReply, change[0], change[1], 1) })
		_, err := run(t.Context(), Job{Port: port, Connections: 1, Depth: 1, Path: "/plaintext"})
		if !errors.Is(err, ErrWrongReply) {
			t.Errorf("with %s for %s: got %v, want %v", change[1], change[0], err, ErrWrongReply)
		}
	}
}

func TestRunFailsWhenConnectionsAreRefused(t *testing.T) {
	// A socket that is bound but not listening keeps the port ours.
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer syscall.Close(fd)
	if err := syscall.Bind(fd, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}); err != nil {
		t.Fatal(err)
	}
	name, err := syscall.Getsockname(fd)
	if err != nil {
		t.Fatal(err)
	}
	_, err = run(t.Context(), Job{Port: name.(*syscall.SockaddrInet4).Port, Connections: 1, Depth: 1, Path: Echo})
	if !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("got %v, want a refusal", err)
	}
}

func TestRunStopsWhenCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	port := script(t, Echo, func(n int) string {
		if n == 3 {
			cancel()
		}
		return echoMessage
	})
	_, err := run(ctx, Job{Port: port, Connections: 1, Duration: 30 * time.Second, Depth: 1, Path: Echo})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want %v", err, context.Canceled)
	}
}

func TestCrowdNoticesDroppedConnections(t *testing.T) {
	idle := &IdleSet{Path: "/plaintext", Port: script(t, "/plaintext", func(n int) string {
		return []string{goodReply, "close"}[n]
	})}
	defer idle.Close()
	if err := idle.GrowTo(t.Context(), 3); err != nil {
		t.Fatal(err)
	}
	if err := idle.Check(); !errors.Is(err, ErrLost) {
		t.Errorf("got %v, want %v", err, ErrLost)
	}
}

func TestFloodGivesUpWhenBlockedAndNoticesAHangUp(t *testing.T) {
	const limit = 512 << 20
	hangUp, cancel := context.WithCancel(t.Context())
	defer cancel()
	conn, err := Dial(t.Context(), serve(t, func(net.Conn) { <-hangUp.Done() }))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	sent, err := conn.Flood(t.Context(), limit, 100*time.Millisecond)
	if err := errors.Join(err, conn.Established()); err != nil || sent >= limit {
		t.Fatalf("sent %d bytes to a server that reads none, with error %v", sent, err)
	}
	cancel()
	if _, err := conn.Flood(t.Context(), limit, 30*time.Second); !errors.Is(err, ErrLost) {
		t.Errorf("Flood after the hang-up: got %v, want %v", err, ErrLost)
	}
	if err := conn.Established(); !errors.Is(err, ErrLost) {
		t.Errorf("Established after the hang-up: got %v, want %v", err, ErrLost)
	}
}

func TestExternalClientIsTrustedOnlyWhenItSucceeds(t *testing.T) {
	job := Job{Connections: 8, Duration: 1500 * time.Millisecond, Depth: 4, Path: Echo}
	job.Port = script(t, Echo, func(int) string { return echoMessage })
	run := func(body string) (Result, error) {
		path := filepath.Join(t.TempDir(), "client")
		if err := os.WriteFile(path, []byte("#!/bin/sh\n"+body+"\n"), 0o700); err != nil {
			t.Fatal(err)
		}
		return External(path)(t.Context(), job, func() {})
	}
	result, err := run(fmt.Sprintf(`[ "$*" = "%d 8 1.5 4 echo" ] && echo 300 200`, job.Port))
	if err != nil || result.Replies != 300 || result.Rate() != 200 {
		t.Errorf("got %+v and %v, want 300 replies at 200 a second", result, err)
	}
	for _, body := range []string{"echo 300 200; exit 1", "echo 0 0", "echo done"} {
		if _, err := run(body); err == nil {
			t.Errorf("accepted a client that does %q", body)
		}
	}
}
