package bench_test

import (
	"bytes"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gobwas/ws"
	"github.com/gobwas/ws/wsutil"

	"github.com/rota/rota/bench"
	"github.com/rota/rota/internal/testing/certs"
	"github.com/rota/rota/internal/testing/rig"
)

// echoMessages checks every frame, and calls respond with each message until that fails.
func echoMessages(respond func(conn net.Conn, op ws.OpCode, message []byte) error) func(net.Conn) {
	return func(conn net.Conn) {
		for _, err := ws.Upgrade(conn); err == nil; {
			var message []byte
			var op ws.OpCode
			if message, op, err = wsutil.ReadClientData(conn); err == nil {
				err = respond(conn, op, message)
			}
		}
	}
}

func sendBack(conn net.Conn, op ws.OpCode, message []byte) error {
	return wsutil.WriteServerMessage(conn, op, message)
}

func TestEchoServersOfEveryKind(t *testing.T) {
	cert := certs.New(t, "localhost")
	secure := func() net.Listener { return tls.NewListener(listen(t), cert.Server()) }
	for _, url := range []string{
		"tcp://" + serve(t, listen(t), echo), "tls://" + serve(t, secure(), echo),
		"ws://" + serve(t, listen(t), echoMessages(sendBack)), "wss://" + serve(t, secure(), echoMessages(sendBack)),
	} {
		for name, cfg := range map[string]bench.Config{
			"default":         {},
			"one byte":        {Body: []byte{0xff}, Pipeline: 8},
			"large":           {Body: bytes.Repeat([]byte("0123456789a"), 100_000), Pipeline: 4},
			"fixed rate":      {Body: make([]byte, 200), Rate: 2000},
			"new connections": {NewConnections: true},
		} {
			cfg.URL, cfg.TLS, cfg.Connections, cfg.Requests, cfg.Timeout = url, cert.Client(), 2, 10, time.Minute
			if r := run(t, cfg); r.Counts != (bench.Counts{Successes: 10}) || r.Statuses != nil {
				t.Errorf("%s, %s: %+v, errors %v, statuses %v", url, name, r.Counts, r.Errors, r.Statuses)
			}
		}
	}
}

func TestAWrongEchoIsNoSuccess(t *testing.T) {
	for _, url := range []string{
		"tcp://" + serve(t, listen(t), func(conn net.Conn) {
			_, _ = io.ReadFull(conn, make([]byte, len("ping")))
			say(conn, "pinG")
			ignore(conn)
		}),
		"ws://" + serve(t, listen(t), echoMessages(func(conn net.Conn, op ws.OpCode, message []byte) error {
			return sendBack(conn, op, message[:3])
		})),
	} {
		r := run(t, bench.Config{URL: url, Body: []byte("ping"), Connections: 1, Requests: 3})
		if wantCounts(t, r, bench.Counts{ConnectionErrors: 3}); r.Errors[bench.CauseBadReply] != 3 {
			t.Errorf("%s: the errors are %v", url, r.Errors)
		}
	}
}

func readPayload(conn net.Conn, header ws.Header) []byte {
	payload := make([]byte, header.Length)
	_, _ = io.ReadFull(conn, payload)
	ws.Cipher(payload, header.Mask, 0)
	return payload
}

func TestAPongWaitsForTheEndOfALargeMessage(t *testing.T) {
	pong := make(chan string, 1)
	address := serve(t, listen(t), func(conn net.Conn) {
		defer close(pong)
		_, _ = ws.Upgrade(conn)
		header, _ := ws.ReadHeader(conn)
		_ = sendBack(conn, ws.OpPing, []byte("there?"))
		message := readPayload(conn, header)
		if next, err := ws.ReadHeader(conn); err == nil && next.OpCode == ws.OpPong {
			pong <- string(readPayload(conn, next))
		}
		_ = sendBack(conn, header.OpCode, message)
		ignore(conn)
	})
	r := run(t, bench.Config{URL: "ws://" + address, Body: make([]byte, 16<<20), Connections: 1, Requests: 1})
	if wantCounts(t, r, bench.Counts{Successes: 1}); rig.Receive(t, pong) != "there?" {
		t.Error("the ping was not answered")
	}
}

func TestAWebSocketThatTheServerClosesIsOpenedAgain(t *testing.T) {
	var messages, upgrades atomic.Int64
	answered := make(chan ws.OpCode, 1)
	url := serveHTTP(t, func(w http.ResponseWriter, r *http.Request) {
		if upgrades.Add(1) == 2 || r.Header.Get("Authorization") != "Bearer x" {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		conn, _, _, err := ws.UpgradeHTTP(r, w)
		if err != nil {
			t.Error(err)
			return
		}
		defer conn.Close()
		for {
			message, err := wsutil.ReadClientText(conn)
			if err != nil {
				return
			}
			if messages.Add(1) == 2 {
				_ = sendBack(conn, ws.OpClose, ws.NewCloseFrameBody(ws.StatusGoingAway, ""))
				next, _ := ws.ReadHeader(conn)
				answered <- next.OpCode
				return
			}
			_ = sendBack(conn, ws.OpText, message)
		}
	})
	r := run(t, bench.Config{URL: "ws" + url[len("http"):], Header: http.Header{"Authorization": {"Bearer x"}}, Connections: 1, Requests: 5})
	wantCounts(t, r, bench.Counts{Successes: 3, ConnectionErrors: 2})
	if op := rig.Receive(t, answered); r.Errors[bench.CauseClosed] != 1 || r.Errors[bench.CauseUpgrade] != 1 || op != ws.OpClose {
		t.Errorf("the errors are %v, and the close was answered with opcode %d", r.Errors, op)
	}
}
