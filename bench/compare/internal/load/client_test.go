//go:build linux

package load

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rota/rota/bench/compare/internal/certificate"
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

// trickle writes a byte at a time: below TLS that cuts records, and above it makes many.
type trickle struct{ net.Conn }

func (c trickle) Write(p []byte) (int, error) {
	for i := range p {
		if _, err := c.Conn.Write(p[i : i+1]); err != nil {
			return i, err
		}
	}
	return len(p), nil
}

func TestRunChecksRepliesOverTLSHoweverTheyAreCut(t *testing.T) {
	cert, err := certificate.New(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	pair, err := tls.LoadX509KeyPair(cert.CertFile, cert.KeyFile)
	if err != nil {
		t.Fatal(err)
	}
	config := &tls.Config{Certificates: []tls.Certificate{pair}}
	for last, want := range map[string]error{strings.Replace(goodReply, "!", "?", 1): ErrWrongReply, "close": ErrLost} {
		var reached atomic.Bool
		handle := answer("/plaintext", func(n int) string {
			if n < 3 {
				return goodReply
			}
			reached.Store(true)
			return last
		})
		port := serve(t, func(conn net.Conn) { handle(trickle{tls.Server(trickle{conn}, config)}) })
		_, err := Run(t.Context(), Job{Port: port, Connections: 2, Duration: 30 * time.Second, Depth: 1, Path: "/plaintext", TLS: cert.Client})
		if !errors.Is(err, want) || !reached.Load() {
			t.Errorf("got %v, want %v at the fourth reply", err, want)
		}
	}
}

func TestRunRejectsABadUpgrade(t *testing.T) {
	for _, reply := range []string{goodReply, strings.Replace(goodUpgrade, socketAccept, socketKey, 1)} {
		port := serve(t, func(conn net.Conn) { greet(conn, upgradeRequest, reply) })
		if _, err := Run(t.Context(), Job{Port: port, Connections: 1, Depth: 1, Path: WebSocket}); !errors.Is(err, ErrWrongReply) {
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
