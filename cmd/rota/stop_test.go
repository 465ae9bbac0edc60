//go:build unix

package main

import (
	"bufio"
	"context"
	"errors"
	"io/fs"
	"net"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"
)

func (p *process) drain(signal os.Signal) {
	p.t.Helper()
	must(p.t, p.Cmd.Process.Signal(signal))
	p.AwaitLog("msg=draining")
}

func (p *process) expectCleanExit() {
	p.t.Helper()
	if code := p.ExitCode(); code != 0 {
		p.t.Errorf("the exit code is %d", code)
	}
}

// beginUpload returns once a handler is waiting for a body of four bytes.
func (p *process) beginUpload() (net.Conn, *bufio.Reader) {
	p.t.Helper()
	conn := p.dial("http")
	send(p.t, conn, "POST /echo HTTP/1.1\r\nHost: demo\r\nContent-Length: 4\r\nExpect: 100-continue\r\n\r\n")
	replies := bufio.NewReader(conn)
	interim, err := http.ReadResponse(replies, nil)
	must(p.t, err)
	must(p.t, interim.Body.Close())
	return conn, replies
}

func TestSignalFinishesRequestsAndExits0(t *testing.T) {
	for _, signal := range []os.Signal{syscall.SIGTERM, syscall.SIGINT} {
		t.Run(signal.String(), func(t *testing.T) {
			p := startDemo(t, "--workers", "1")
			conn, replies := p.beginUpload()
			_, events := p.stream("/events")

			p.drain(signal)
			readAll(t, events) // which fails unless the stream ends cleanly
			send(t, conn, "late")
			if got := readAll(t, replies); !strings.HasPrefix(got, "HTTP/1.1 200 ") || !strings.Contains(got, "Connection: close\r\n") || !strings.HasSuffix(got, "late") {
				t.Errorf("got %q", got)
			}
			conn.Close()
			if p.expectCleanExit(); strings.Contains(p.Logged(), "error") {
				t.Error("an error was logged")
			}
		})
	}
}

func TestStopThatPassesTheDrainTimeoutSaysSoAndExits0(t *testing.T) {
	p := startDemo(t, "--drain-timeout", "50ms")
	p.beginUpload()
	p.drain(syscall.SIGTERM)
	p.AwaitLog("level=WARN .*drain timeout")
	p.expectCleanExit()
}

func TestSecondSignalStopsAtOnce(t *testing.T) {
	p := startDemo(t, "--drain-timeout", "1h")
	p.beginUpload()
	p.drain(syscall.SIGTERM)
	// Nothing shows when the first signal's handler has been removed, so the second is repeated.
	for again := time.Tick(10 * time.Millisecond); p.Cmd.Process.Signal(syscall.SIGTERM) == nil; {
		<-again
	}
	p.ExitCode()
	if status := p.Cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signal() != syscall.SIGTERM {
		t.Errorf("it ended with %v", p.Cmd.ProcessState)
	}
}

// No real signal can be aimed at so short a moment.
func TestSignalDuringTheStartIsNotAFailure(t *testing.T) {
	ctx, signal := context.WithCancelCause(t.Context())
	signal(errors.New("signal received"))
	cmd := demoCommand()
	cmd.SetArgs([]string{"--http", anyPort})
	must(t, cmd.ExecuteContext(ctx))
}

func TestNothingIsLoggedPerRequest(t *testing.T) {
	p := startDemo(t, "--echo", anyPort)
	for _, path := range []string{"/", "/plaintext", "/json", "/echo", "/bytes?n=9", "/sleep?ms=1", "/whoami", "/sleep", "/nowhere"} {
		p.get(path)
	}
	for _, c := range [][2]string{{"http", "/events"}, {"http", "/bytes?n=99999999999"}, {"echo", "/"}} {
		conn := p.dial(c[0])
		send(t, conn, "GET "+c[1]+" HTTP/1.1\r\nHost: demo\r\n\r\n")
		_, err := conn.Read(make([]byte, 1))
		must(t, errors.Join(err, conn.SetLinger(0), conn.Close())) // nor is a client that leaves rudely news
	}
	p.drain(syscall.SIGTERM)
	if p.expectCleanExit(); strings.Count(p.Logged(), "\n") != 4 || len(p.Output()) > 0 {
		t.Errorf("want the line on io_uring, two addresses and the drain in the log, and no output; the output is %q", p.Output())
	}
}

func TestUnixSocketIsServedAndRemovedAtExit(t *testing.T) {
	t.Chdir(t.TempDir()) // a whole path could be too long for a socket
	const path = "demo.sock"
	p := startDemo(t, "--http", "unix:"+path)
	conn, err := net.Dial("unix", path)
	must(t, err)
	send(t, conn, "GET /whoami HTTP/1.0\r\n\r\n")
	if got := readAll(t, conn); !strings.Contains(got, `"worker":0`) {
		t.Errorf("got %q", got)
	}
	conn.Close()
	p.drain(syscall.SIGTERM)
	p.expectCleanExit()
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the socket's file is left: %v", err)
	}
}

func TestSuspendedProcessShedsNothingWhenItContinues(t *testing.T) {
	p := startDemo(t, "--workers", "1")
	const request = "GET /plaintext HTTP/1.1\r\nHost: demo\r\n\r\n"
	var conns []*net.TCPConn
	for range 50 {
		conns = append(conns, p.dial("http"))
		send(t, conns[len(conns)-1], strings.Repeat(request, 200)) // so that the signal finds it in a turn
	}
	must(t, p.Cmd.Process.Signal(syscall.SIGSTOP))
	time.Sleep(1500 * time.Millisecond) // the stop's length is the point
	must(t, p.Cmd.Process.Signal(syscall.SIGCONT))
	for _, conn := range conns {
		must(t, conn.CloseWrite())
		if served := strings.Count(readAll(t, conn), "HTTP/1.1 200 "); served != 200 {
			t.Fatalf("%d of 200 requests were served", served)
		}
	}
}
