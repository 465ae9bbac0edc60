//go:build linux

package load

import (
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rota/rota/bench/compare/internal/peer"
)

const streamHeader = "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"

func chunk(text string) string { return fmt.Sprintf("%x\r\n%s\r\n", len(text), text) }
func tick(n int) string        { return fmt.Sprintf("id: %d\ndata: tick %d\n\n", n, n) }

func newClient(t *testing.T) *Client {
	t.Helper()
	client, err := NewClient()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return client
}

func TestRunRejectsABadUpgrade(t *testing.T) {
	for _, reply := range []string{goodReply, strings.Replace(goodUpgrade, socketAccept, socketKey, 1)} {
		port := serve(t, func(conn net.Conn) { greet(conn, upgradeRequest, reply) })
		if _, err := run(t.Context(), Job{Port: port, Connections: 1, Depth: 1, Path: WebSocket}); !errors.Is(err, ErrWrongReply) {
			t.Errorf("%q: got %v, want %v", reply, err, ErrWrongReply)
		}
	}
}

func TestClientCountsEachJobAndEachRunApart(t *testing.T) {
	var served [2]atomic.Int64
	ports := [2]int{}
	for i := range ports {
		ports[i] = script(t, Echo, func(int) string {
			served[i].Add(1)
			return echoMessage
		})
	}
	client := newClient(t)
	for i, port := range ports {
		if err := client.Add(t.Context(), Job{Port: port, Connections: 2, Depth: 1 + i, Path: Echo, Timed: i == 0}); err != nil {
			t.Fatal(err)
		}
		served[i].Store(0) // That was the probe.
	}
	for range 2 {
		results, err := client.Run(t.Context(), 5*time.Millisecond)
		if err != nil {
			t.Fatal(err)
		}
		for i, result := range results {
			if want := served[i].Swap(0); result.Replies != want || (result.P99 > 0) != (i == 0) {
				t.Errorf("job %d: got %+v, want %d replies, and a p99 only if timed", i, result, want)
			}
		}
	}
}

func TestHistogramRoundsP99UpByAtMostOnePerCent(t *testing.T) {
	var h histogram
	h.add(0)
	h.add(time.Hour)
	for i := 1; i < 999; i++ {
		h.add(time.Duration(i) * time.Millisecond)
	}
	if got, want := h.percentile(99), 990*time.Millisecond; got < want || got > want+want/99 {
		t.Errorf("got %s, want %s", got, want)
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

func TestSubscribeFailsOnABadStream(t *testing.T) {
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
			client := newClient(t)
			err := client.Subscribe(t.Context(), port, "/events", 2)
			if err == nil {
				err = client.CheckStreams(t.Context())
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
		handle := answer(Echo, func(int) string {
			switch requests.Add(1) {
			case 2: // The first was the probe.
				<-overtaken
			case 2 + overtaking:
				close(overtaken)
			}
			return echoMessage
		})
		port := serve(t, func(conn net.Conn) {
			connections.Add(1)
			handle(conn)
		})
		client := newClient(t)
		if err := client.Add(t.Context(), Job{Port: port, Depth: 1, Path: Echo, Interval: time.Millisecond, NewConnections: fresh}); err != nil {
			t.Fatal(err)
		}
		results, err := client.runWhile(t.Context(), func() bool { return requests.Load() < 50 })
		if err != nil || results[0].Replies != requests.Load()-1 || results[0].P50 <= 0 {
			t.Fatalf("got %+v and %v for %d requests", results, err, requests.Load()-1)
		}
		if fresh != (connections.Load() == requests.Load()) {
			t.Errorf("NewConnections %v: %d requests came on %d connections", fresh, requests.Load(), connections.Load())
		}
	}
}

func TestADownloadIsCheckedToItsLastByte(t *testing.T) {
	body := strings.Repeat(string(peer.Filler), 9) + "012"
	head := fmt.Sprintf("HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n", len(body))
	for name, test := range map[string]struct {
		response string
		want     error
	}{
		"whole":   {head + body, nil},
		"changed": {head + body[:len(body)-1] + "x", ErrWrongReply},
		"cut":     {head + body[:len(body)-1], ErrLost},
		"refused": {strings.Replace(head, "200", "503", 1) + body, ErrWrongReply},
	} {
		port := serve(t, func(conn net.Conn) { greet(conn, string(request(fmt.Sprint("/bytes?n=", len(body)))), test.response) })
		if _, err := newClient(t).RunBesideDownload(t.Context(), port, int64(len(body))); !errors.Is(err, test.want) {
			t.Errorf("%s: got %v, want %v", name, err, test.want)
		}
	}
}

func TestAPushMustReachItsDeviceUnchanged(t *testing.T) {
	for pushed, want := range map[string]error{"PUSH command 0": nil, "PUSH command 1": ErrWrongReply} {
		fleet := &Fleet{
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
		err := fleet.GrowTo(t.Context(), 1)
		if err == nil {
			_, err = fleet.Push(t.Context(), 0)
		}
		if fleet.Close(); !errors.Is(err, want) {
			t.Errorf("with %q: got %v, want %v", pushed, err, want)
		}
	}
}
