package server_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/server"
)

// A client that is silent for longPause is cut off under briefWrites, unless a deadline says otherwise.
const longPause = 10 * time.Second

var briefWrites = server.Config{WriteTimeout: time.Second}

// stdAllow sets a write deadline that far ahead, or the zero time for 0.
func stdAllow(d time.Duration) stdStep {
	return func(w http.ResponseWriter, _ *http.Request) {
		var deadline time.Time
		if d > 0 {
			deadline = time.Now().Add(d)
		}
		_ = http.NewResponseController(w).SetWriteDeadline(deadline) // it cannot fail
	}
}

func (s *httpSite) wantCut(body io.Reader) {
	s.Helper()
	if _, err := io.Copy(io.Discard, body); err == nil || os.IsTimeout(err) {
		s.Fatalf("a stalled client was not cut off: %v", err)
	}
}

func TestWriteDeadlineOutlastsTheWriteTimeoutForItsOwnResponse(t *testing.T) {
	// The smaller sizes are queued or in the network by the time that the handler returns.
	for _, size := range []int{1 << 20, 150 << 10, 100 << 10} {
		t.Run(strconv.Itoa(size), func(t *testing.T) {
			httpVirtual(t, briefWrites, func(s *httpSite) {
				body := httpPayload()[:size]
				s.handle("/hour", server.FromHTTP(stdDo(stdAllow(time.Hour), stdSay(body))))
				s.handle("/none", server.FromHTTP(stdDo(stdAllow(0), stdSay(body))))
				s.stdMount(stdSay(httpPayload()))
				next, pipelined := s.dial(httpHead("GET /hour")), s.dial(httpHead("GET /hour")+stdGet)
				others := []*httpWire{s.dial(httpHead("GET /none")), s.dial(httpHead("GET /hour", "Connection: close"))}
				time.Sleep(longPause)
				for _, c := range others {
					c.want(200, body)
					c.Close()
				}
				next.want(200, body)
				stalled := []io.Reader{next.send(stdGet).head().Body}
				if size > 128<<10 { // or the network holds all of it, and the wait is the second response's
					pipelined.want(200, body)
					stalled = append(stalled, pipelined.head().Body)
				}
				time.Sleep(longPause)
				for _, body := range stalled {
					s.wantCut(body)
				}
			})
		})
	}
}

func TestStalledClientIsCutOffOnceItsWriteDeadlineHasPassed(t *testing.T) {
	httpVirtual(t, briefWrites, func(s *httpSite) {
		s.stdMount(stdDo(stdAllow(longPause/2), stdSay(httpPayload()[:150<<10])))
		body := s.dial(stdGet).head().Body
		time.Sleep(longPause)
		s.wantCut(body)
	})
}

func TestWriteDeadlineOutlastsTheWriteTimeoutOnHTTP2(t *testing.T) {
	h2Virtual(t, briefWrites, func(s *h2Site) {
		first, rest := httpPayload()[:100<<10], httpPayload()[100<<10:]
		s.mount("/early", stdDo(stdAllow(time.Hour), stdSay(httpPayload())))
		s.mount("/late", stdDo(stdSay(first), func(http.ResponseWriter, *http.Request) { time.Sleep(time.Second / 2) }, stdAllow(time.Hour), stdSay(rest)))
		s.mount("/usual", stdSay(httpPayload()))
		early, late, usual := s.open(s.request("GET", "/early", nil)), s.open(s.request("GET", "/late", nil)), s.open(s.request("GET", "/usual", nil))
		time.Sleep(longPause)
		s.equal("set before writing", s.finish(early).text, httpPayload())
		s.equal("set while stalled", s.finish(late).text, httpPayload())
		s.wantCut(usual.Body)
	})
}

// pausingConn stops reading for longPause once it has read its first 16 KiB.
type pausingConn struct {
	net.Conn
	read int
}

func (c *pausingConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if c.read < 16<<10 && c.read+n >= 16<<10 {
		time.Sleep(longPause)
	}
	c.read += n
	return n, err
}

func TestWriteDeadlineCoversAnHTTP2ClientThatStopsReadingItsSocket(t *testing.T) {
	cfg := briefWrites
	cfg.CleartextHTTP2 = true
	for _, size := range []int{1 << 20, 170 << 10} {
		h2Virtual(t, cfg, func(s *h2Site) {
			s.mount("/", stdDo(stdAllow(time.Hour), stdSay(httpPayload()[:size])))
			client := s.clientFor(s.plain.Addr(), nil)
			transport := client.Transport.(*http.Transport)
			transport.HTTP2 = nil // so that its windows are larger than the response
			transport.DialContext = func(context.Context, string, string) (net.Conn, error) {
				return &pausingConn{Conn: s.Dial(s.plain.Addr())}, nil
			}
			s.equal("body", s.do(client, s.httpSite.request("GET", "/", nil)).text, httpPayload()[:size])
		})
	}
}

// sendUnderDeadline clears its deadline after writing, as libraries do, and then sends without one.
func sendUnderDeadline(conn net.Conn, text string) {
	defer conn.Close()
	// The client sees any failure.
	_ = conn.SetWriteDeadline(time.Now().Add(time.Hour))
	_, _ = io.WriteString(conn, text)
	_ = conn.SetWriteDeadline(time.Time{})
	_, _ = conn.Read(make([]byte, 1))
	_, _ = io.WriteString(conn, httpPayload())
}

func TestWriteDeadlineOutlastsTheWriteTimeoutOnANetConn(t *testing.T) {
	for _, size := range []int{1 << 20, 150 << 10} {
		text := httpPayload()[:size]
		check := func(s *httpSite, c rig.Client) {
			time.Sleep(longPause)
			s.wantNext(c, text)
			_, err := io.WriteString(c, "!")
			s.Must(err)
			time.Sleep(longPause)
			s.wantCut(c)
		}
		httpVirtual(t, briefWrites, func(s *httpSite) {
			s.stdMount(func(w http.ResponseWriter, _ *http.Request) {
				conn, _, _ := w.(http.Hijacker).Hijack()
				sendUnderDeadline(conn, text)
			})
			check(s, s.dial(stdGet).Client)
		})
		tcpVirtual(t, func(r *rig.Rig) {
			s := netListenerStart(r, briefWrites)
			c := r.Dial(s.ln.Addr())
			conn, err := s.ln.Accept()
			r.Must(err)
			go sendUnderDeadline(conn, text)
			check(&httpSite{Rig: r}, c)
		})
	}
}

func TestWriteDeadlineOutlastsTheWriteTimeoutForAFile(t *testing.T) {
	const size = 30 << 20
	name := filepath.Join(t.TempDir(), "file")
	if err := errors.Join(os.WriteFile(name, nil, 0o600), os.Truncate(name, size)); err != nil {
		t.Fatal(err)
	}
	rig.Real(t, func(r *rig.Rig) {
		s, cut := httpStart(r, server.Config{WriteTimeout: 30 * time.Millisecond}, "127.0.0.1:0", nil), make(chan struct{}, 1)
		serveFile := func(w http.ResponseWriter, r *http.Request) { http.ServeFile(w, r, name) }
		s.handle("/hour", server.FromHTTP(stdDo(stdAllow(time.Hour), serveFile)))
		s.stdMount(stdDo(serveFile, func(http.ResponseWriter, *http.Request) { cut <- struct{}{} }))
		patient := s.dial(httpHead("GET /hour")).head()
		for range 2 { // each of these takes a write timeout
			s.dial(stdGet)
			rig.Receive(s, cut)
		}
		n, err := io.Copy(io.Discard, patient.Body)
		s.Must(err)
		s.equal("size", n, int64(size))
	})
}
