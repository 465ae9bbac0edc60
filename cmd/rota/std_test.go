package main

import (
	"bufio"
	"net/http"
	"runtime"
	"strings"
	"testing"

	"github.com/gobwas/ws"
	"github.com/gobwas/ws/wsutil"
)

func TestStdRoutesReplyAsTheLoopsDo(t *testing.T) {
	p := startDemo(t)
	large := strings.Repeat("\x00\xffdata", 200_000)
	for _, c := range []struct{ method, path, body string }{
		{"GET", "/", ""}, {"GET", "/plaintext", ""}, {"GET", "/json", ""}, {"PUT", "/echo", large}, {"POST", "/size", large},
		{"POST", "/sha256", large}, {"POST", "/sha256?rate=1000", "abc"}, {"POST", "/sha256?rate=0", ""},
		{"GET", "/bytes?n=200000", ""}, {"HEAD", "/bytes?n=9223372036854775807", ""}, {"GET", "/bytes", ""},
		{"GET", "/sleep?ms=1", ""}, {"GET", "/limited?ms=1", ""}, {"GET", "/limited?ms=x", ""},
		{"GET", "/cpu?rounds=1000", ""}, {"GET", "/cpu?rounds=-1", ""}, {"HEAD", "/events", ""}, {"GET", "/panic", ""},
	} {
		want, got := p.request(c.method, c.path, c.body), p.request(c.method, "/std"+c.path, c.body)
		if got.status != want.status || got.body != want.body || got.header.Get("Content-Type") != want.header.Get("Content-Type") {
			t.Errorf("%s /std%s: got %d, %v, %.80q; want %d, %v, %.80q", c.method, c.path, got.status, got.header, got.body, want.status, want.header, want.body)
		}
	}
	if got := p.request("POST", "/std/echo", strings.Repeat("x", 8<<20+1)); got.status != http.StatusRequestEntityTooLarge {
		t.Errorf("a body past the limit got %d", got.status)
	}
	if got := p.get("/std/whoami"); !strings.Contains(got.body, `"worker":`) || !strings.Contains(got.body, `"remote":"127.0.0.1:`) {
		t.Errorf("whoami: %q", got.body)
	}
}

func TestManyStdEventStreamsLeaveOtherRequestsServed(t *testing.T) {
	streams := 300 // more than any pool has, and few enough that a busy machine keeps up with their events
	if runtime.GOOS != "linux" {
		streams = 200 // others allow few descriptors
	}
	p := startDemo(t, "--workers", "1")
	for range streams { // one at a time, as a slow machine would shed a burst
		conn := p.dial("http")
		send(t, conn, "GET /std/events HTTP/1.1\r\nHost: demo\r\n\r\n")
		if line, err := bufio.NewReaderSize(conn, 64).ReadString('\n'); line != "HTTP/1.1 200 OK\r\n" {
			t.Fatalf("a stream began with %q, %v", line, err)
		}
	}
	if got := p.get("/std/plaintext"); got.body != "Hello, World!" {
		t.Errorf("got %d, %q", got.status, got.body)
	}
}

func TestWebSocketEchoes(t *testing.T) {
	conn, _, _, err := ws.Dial(t.Context(), "ws://"+startDemo(t).address("http")+"/ws")
	must(t, err)
	defer conn.Close()
	for _, op := range []ws.OpCode{ws.OpText, ws.OpBinary} {
		must(t, wsutil.WriteClientMessage(conn, op, []byte("héllo")))
		if got, gotOp, err := wsutil.ReadServerData(conn); string(got) != "héllo" || gotOp != op {
			t.Errorf("got %q, %v, %v", got, gotOp, err)
		}
	}
}
