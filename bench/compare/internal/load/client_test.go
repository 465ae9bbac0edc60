//go:build linux

package load

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rota/rota/bench/compare/internal/peer"
)

const streamHeader = "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"

func chunk(text string) string { return fmt.Sprintf("%x\r\n%s\r\n", len(text), text) }
func tick(n int) string        { return fmt.Sprintf("id: %d\ndata: tick %d\n\n", n, n) }

func TestRunRejectsABadUpgrade(t *testing.T) {
	const wrongKey = "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n" +
		"Sec-WebSocket-Accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo=\r\n\r\n"
	for _, reply := range []string{goodReply, wrongKey} {
		port := serveHTTP(t, func(int64) string { return reply })
		if _, err := run(t.Context(), Job{Port: port, Connections: 1, Depth: 1, Path: WebSocket}); !errors.Is(err, ErrWrongReply) {
			t.Errorf("%q: got %v, want %v", reply, err, ErrWrongReply)
		}
	}
}

func TestEventStreamIsFollowedWhenSplitAnywhere(t *testing.T) {
	response := []byte(streamHeader + chunk(tick(1)+tick(2)[:5]) + chunk(tick(2)[5:]) + chunk(tick(3)))
	for cut := range response {
		var stream eventStream
		var want transcript
		if err := errors.Join(stream.take(response[:cut], &want), stream.take(response[cut:], &want)); err != nil || stream.events != 3 {
			t.Fatalf("split at byte %d: %d events, error %v", cut, stream.events, err)
		}
	}
}

func TestStreamsFailOnABadStream(t *testing.T) {
	defer func(original time.Duration) { replyTimeout = original }(replyTimeout)
	tests := []struct {
		name, response string
		want           error
	}{
		{"refusal", strings.Replace(streamHeader, "200 OK", "503 No", 1), ErrWrongReply},
		{"skipped event", streamHeader + chunk(tick(1)) + chunk(tick(3)), ErrWrongReply},
		{"end", streamHeader + chunk(tick(1)) + chunk(""), ErrWrongReply},
		{"silence", streamHeader + chunk(tick(1)), ErrLost},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			if errors.Is(test.want, ErrLost) {
				replyTimeout = 200 * time.Millisecond
			}
			port := serve(t, func(conn net.Conn) {
				greet(conn, string(request("/events")), test.response)
				_, _ = io.Copy(io.Discard, conn)
			})
			streams, err := OpenStreams(t.Context(), port, "/events", 2)
			if err == nil {
				defer streams.Close()
				err = streams.Check()
			}
			if !errors.Is(err, test.want) {
				t.Errorf("got %v, want %v", err, test.want)
			}
		})
	}
}

func TestAnOpenLoopSendsOnWhileARequestWaits(t *testing.T) {
	for _, fresh := range []bool{false, true} {
		const overtaking = 5
		var requests, connections atomic.Int64
		overtaken := make(chan struct{})
		handle := answerHTTP(func(int64) string {
			switch requests.Add(1) {
			case 2: // The first was the probe.
				<-overtaken
			case 2 + overtaking:
				close(overtaken)
			}
			return goodReply
		})
		port := serve(t, func(conn net.Conn) {
			connections.Add(1)
			handle(conn)
		})
		result, err := run(t.Context(), Job{
			Port: port, Connections: 4, Loops: 1, Depth: 1, Path: "/plaintext",
			Interval: time.Millisecond, Duration: 50 * time.Millisecond, NewConnections: fresh,
		})
		if err != nil || result.Replies != 50 || requests.Load() != 52 || result.P50 <= 0 { // Two were probes.
			t.Fatalf("got %+v and %v for %d requests", result, err, requests.Load())
		}
		if fresh != (connections.Load() >= requests.Load()) {
			t.Errorf("NewConnections %v: %d requests came on %d connections", fresh, requests.Load(), connections.Load())
		}
	}
}

func TestADownloadIsCheckedByItsSize(t *testing.T) {
	body := strings.Repeat(string(peer.Filler), 9) + "012"
	response := func(body string) string {
		return strings.NewReplacer("text/plain", peer.BytesType, "13\r\n\r\nHello, World!", fmt.Sprint(len(body), "\r\n\r\n", body)).Replace(goodReply)
	}
	for name, test := range map[string]struct {
		response string
		want     error
	}{
		"whole":   {response(body), nil},
		"shorter": {response(body[1:]), ErrWrongReply},
		"cut":     {strings.TrimSuffix(response(body), "2"), ErrLost},
		"refused": {strings.Replace(response(body), "200 OK", "503 No", 1), ErrWrongReply},
	} {
		port := serve(t, func(conn net.Conn) {
			if r, err := http.ReadRequest(bufio.NewReader(conn)); err == nil && r.RequestURI == Download {
				_, _ = io.WriteString(conn, response(string(peer.Filler)))
			} else {
				_, _ = io.WriteString(conn, test.response)
			}
		})
		if _, err := BenchDownload(t.Context(), port, int64(len(body))); !errors.Is(err, test.want) {
			t.Errorf("%s: got %v, want %v", name, err, test.want)
		}
	}
}

func TestAPushMustReachItsDeviceUnchanged(t *testing.T) {
	for pushed, want := range map[string]error{"PUSH command 0": nil, "PUSH command 1": ErrWrongReply} {
		loggedIn := &Devices{
			DevicePort: serve(t, func(conn net.Conn) {
				for _, message := range []string{"WELCOME", pushed} { // After the login, and after the PONG.
					_, _ = peer.ReadFrame(conn)
					if _, _ = conn.Write(peer.Frame(message)); message == "WELCOME" {
						_, _ = conn.Write(peer.Frame("PING"))
					}
				}
			}),
			PushPort: serve(t, func(conn net.Conn) {
				greet(conn, "POST", "HTTP/1.1 202 Accepted\r\nContent-Length: 0\r\n\r\n")
				_, _ = io.Copy(io.Discard, conn)
			}),
		}
		err := loggedIn.GrowTo(t.Context(), 1)
		if err == nil {
			_, err = loggedIn.Push(t.Context(), 0)
		}
		if loggedIn.Close(); !errors.Is(err, want) {
			t.Errorf("with %q: got %v, want %v", pushed, err, want)
		}
	}
}
