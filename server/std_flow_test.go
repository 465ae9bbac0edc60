package server_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/server"
)

// stdAwaitStall returns a count once it has stopped rising, which no event announces.
func stdAwaitStall(count *atomic.Int64) int64 {
	for last := int64(0); ; time.Sleep(20 * time.Millisecond) {
		now := count.Load()
		if now > 0 && now == last {
			return now
		}
		last = now
	}
}

func TestHTTPHandlerEchoIsPacedByAClientThatDoesNotRead(t *testing.T) {
	const piece, most = 64 << 10, 128 << 20 // well above what the kernel holds
	httpEach(t, server.Config{}, func(s *httpSite) {
		s.stdMount(stdEcho)
		c := s.dial(httpHead("POST /", httpChunked))
		var sent atomic.Int64
		var enough atomic.Bool
		go func() {
			for ; !enough.Load() && sent.Load() < most; sent.Add(piece) {
				_, _ = io.WriteString(c, httpChunk(httpPayload()[sent.Load()%(1<<20):][:piece])) // a loss shows in the echo
			}
			_, _ = io.WriteString(c, httpChunk(""))
		}()
		if stdAwaitStall(&sent) >= most {
			s.Error("the upload was never slowed")
		}
		enough.Store(true)
		echo := c.reply().text
		s.equal("length", int64(len(echo)), sent.Load())
		s.equal("order", strings.HasPrefix(strings.Repeat(httpPayload(), len(echo)>>20+1), echo), true)
		c.wantAlive()
		c.Close()
	})
}

func TestBlockedHTTPHandlerIsWokenByAReset(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		ended := make(chan error, 1)
		s.stdMount(stdEndless(ended))
		s.handle("POST /upload", server.FromHTTP(stdDo(stdFlush, func(_ http.ResponseWriter, r *http.Request) {
			_, err := io.ReadAll(r.Body)
			ended <- err
		})))
		c := s.dial(stdGet)
		c.head()
		if s.Reset(c.Client); rig.Receive(s, ended) == nil {
			s.Error("the write did not fail")
		}
		for _, leave := range []func(rig.Client){s.Reset, func(c rig.Client) { s.Must(c.CloseWrite()) }} {
			c = s.dial(httpHead("POST /upload", httpLength(9)) + "abc")
			c.head()
			leave(c.Client)
			s.wantErr(rig.Receive(s, ended), io.ErrUnexpectedEOF)
			c.Close()
		}
		s.wantNoFailureLogged()
	})
}

func TestBlockedWriteEndsAtItsDeadlineOrTheWriteTimeout(t *testing.T) {
	httpVirtual(t, server.Config{}, func(s *httpSite) {
		ended := make(chan error, 1)
		s.stdMount(stdEndless(ended))
		s.handle("/deadline", server.FromHTTP(stdDo(func(w http.ResponseWriter, _ *http.Request) {
			_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(time.Second)) // it cannot fail
		}, stdEndless(ended))))
		c := s.dial(httpHead("GET /deadline"))
		s.wantErr(rig.Receive(s, ended), os.ErrDeadlineExceeded)
		_, err := io.Copy(io.Discard, c.head().Body)
		s.wantErr(err, io.ErrUnexpectedEOF)

		s.dial(stdGet)
		time.Sleep(50 * time.Second)
		s.equal("early failures", len(ended), 0)
		if rig.Receive(s, ended) == nil {
			s.Error("the write did not fail")
		}
	})
}

func TestTrickledBodyTimesOutUnlessTheHandlerTakesCharge(t *testing.T) {
	httpVirtual(t, server.Config{BodyTimeout: 5 * time.Second}, func(s *httpSite) {
		s.stdMount(func(w http.ResponseWriter, r *http.Request) {
			switch c := http.NewResponseController(w); r.URL.Path {
			case "/deadline":
				_ = c.SetReadDeadline(time.Now().Add(time.Hour)) // neither can fail
			case "/duplex":
				_ = c.EnableFullDuplex()
			}
			_, err := io.ReadAll(r.Body)
			timeout, isNet := errors.AsType[net.Error](err)
			fmt.Fprint(w, err == nil, isNet && timeout.Timeout(), os.IsTimeout(err), errors.Is(err, os.ErrDeadlineExceeded))
		})
		for path, want := range map[string]string{"/": "false true true true", "/deadline": "true false false false", "/duplex": "true false false false"} {
			c := s.dial(httpHead("POST "+path, httpLength(4)))
			for range 4 {
				time.Sleep(2 * time.Second)
				c.send("x")
			}
			s.equal("closes", c.want(200, want).Close, path == "/")
			c.Close()
		}
	})
}

func TestReadDeadlineLeavesTheContextAlone(t *testing.T) {
	httpVirtual(t, server.Config{}, func(s *httpSite) {
		s.stdMount(func(w http.ResponseWriter, r *http.Request) {
			err := http.NewResponseController(w).SetReadDeadline(time.Now())
			time.Sleep(time.Second)
			fmt.Fprint(w, err, r.Context().Err())
		})
		s.dial(stdGet).want(200, "<nil> <nil>")
	})
}

func TestResponseThatHasBegunEndsWithoutWaitingForUnreadChunks(t *testing.T) {
	httpEach(t, server.Config{BodyTimeout: time.Hour}, func(s *httpSite) {
		s.stdMount(stdDo(stdFlush, stdSay("done")))
		c := s.dial(httpHead("POST /", httpChunked) + httpChunk("a"))
		c.want(200, "done")
		c.send(httpChunk(stdGet) + httpChunk("")).wantAlive()
		c.Close()
	})
}

func TestStalledClientsOfHTTPHandlersStayWithinTheBudget(t *testing.T) {
	useBudget(t, 1<<20)
	httpVirtual(t, server.Config{}, func(s *httpSite) {
		const clients = 60
		ended := make(chan error, clients+1)
		s.stdMount(stdEndless(ended))
		steady := s.dial(stdGet).head().Body
		for range clients {
			s.dial(stdGet)
			time.Sleep(50 * time.Millisecond)
			wantWithinBudget(s.Rig)
			_, err := io.CopyN(io.Discard, steady, 64<<10)
			s.Must(err)
		}
		s.dial("").wantAlive()
		s.equal("the first to fail was evicted", strings.Contains(rig.Receive(s, ended).Error(), "memory budget"), true)
	})
}

func TestStopEndsAnHTTPEventStreamAndWaitsForOtherHandlers(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		gate := s.stdGate()
		s.stdMount(stdDo(gate.wait, stdSay("finished")))
		s.handle("/events", server.FromHTTP(stdDo(stdSet("Content-Type", "text/event-stream"), stdSay("data: 1\n\n"), stdFlush, stdAwaitCancel,
			func(w http.ResponseWriter, r *http.Request) {
				fmt.Fprint(w, errors.Is(context.Cause(r.Context()), cluster.ErrDraining))
			})))
		stream, other := s.dial(httpHead("GET /events")), s.dial(stdGet)
		events, r := stream.head(), gate.awaitHandler()
		s.wantNext(events.Body, "data: 1\n\n")

		s.drain()
		s.equal("the stream's end", s.finish(events).text, "true")
		stream.Close()
		s.Must(r.Context().Err())
		gate.pass()
		s.equal("body", other.wantLast(200).text, "finished")
	})
}

func TestDrainTimeoutCancelsHTTPHandlersAndClosesHijackedConnections(t *testing.T) {
	httpVirtual(t, server.Config{DrainTimeout: time.Second}, func(s *httpSite) {
		ended := make(chan error, 1)
		s.stdMount(stdDo(stdFlush, stdAwaitCancel))
		s.handle("/hijack", server.FromHTTP(stdDo(stdStatus(101), func(w http.ResponseWriter, _ *http.Request) {
			conn, _, err := w.(http.Hijacker).Hijack()
			if err == nil {
				_, err = io.Copy(io.Discard, conn)
			}
			ended <- err
		})))
		body := s.dial(stdGet).head().Body
		s.dial(httpHead("GET /hijack")).head()
		s.drain()
		s.wantErr(s.srv.Wait(), cluster.ErrDrainTimeout)
		s.wantErr(rig.Receive(s, ended), cluster.ErrDrainTimeout)
		if _, err := io.ReadAll(body); err == nil {
			s.Error("a response that was cut off passed for a whole one")
		}
	})
}

func TestHijackedConnectionOutlivesItsHandlerAndHTTPsTimers(t *testing.T) {
	httpVirtual(t, server.Config{IdleTimeout: time.Second}, func(s *httpSite) {
		s.stdMount(func(w http.ResponseWriter, _ *http.Request) {
			conn, buffered, _ := w.(http.Hijacker).Hijack()
			go func() {
				defer conn.Close()
				_, _ = io.Copy(conn, buffered) // a failure shows in the echo
			}()
		})
		c := s.dial(stdUpgrade + stdGet)
		s.wantNext(c.in, stdGet)
		time.Sleep(20 * time.Second)
		s.Must(c.send("later").CloseWrite())
		s.equal("the rest", c.rest(), "later")
	})
}

func TestStopLetsAnEventStreamFinishThatAnswersAPOST(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		gate := s.stdGate()
		s.stdMount(stdDo(stdSet("Content-Type", "text/event-stream"), stdFlush, gate.wait, stdSay("data: all\n\n")))
		c := s.dial(httpPost("/", ""))
		events, r := c.head(), gate.awaitHandler()
		s.drain()
		for range 4 { // the stop takes a few turns to reach each connection
			s.onLoop(func() {})
		}
		s.Must(r.Context().Err())
		gate.pass()
		s.equal("the stream", s.finish(events).text, "data: all\n\n")
	})
}

func TestCrowdOfHTTPRequestsInOneTurnEachGetTheirOwnReply(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		s.stdMount(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.URL.RawQuery) }))
		crowd := make([]*httpWire, 100)
		for i := range crowd {
			crowd[i] = s.dial("")
			crowd[i].wantAlive()
		}
		s.onLoop(func() { // which holds the loop until all have asked
			for i, c := range crowd {
				c.send(httpHead(fmt.Sprint("GET /?", i)) + httpHead(fmt.Sprint("GET /?again", i)))
			}
		})
		for i, c := range crowd {
			c.want(200, fmt.Sprint(i))
			c.want(200, fmt.Sprint("again", i))
		}
	})
}
