package server_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"
	"weak"

	"github.com/rota/rota/backpressure"
	"github.com/rota/rota/internal/driver/sim"
	"github.com/rota/rota/internal/loop/budget"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/semaphore"
	"github.com/rota/rota/server"
)

func TestHTTP2RequestPastALimitGetsTheSameStatus(t *testing.T) {
	h2Each(t, server.Config{MaxRequestLine: 100, MaxHeaderCount: 8, MaxHeaderBytes: 2000, MaxBodyBytes: 1000}, func(s *h2Site) {
		many, large := s.request("GET", "/hello", nil), s.request("GET", "/hello", nil)
		many.Header["X"] = strings.Split("a b c d e f g h i", " ")
		large.Header.Set("X", strings.Repeat("x", 2001))
		for _, c := range []struct {
			request *http.Request
			want    int
		}{
			{s.request("GET", "/hello?"+strings.Repeat("x", 100), nil), 414},
			{many, 431},
			{large, 431},
			{s.request("POST", "/echo", strings.NewReader(httpPayload())), 413},
			{s.request("POST", "/echo", io.MultiReader(strings.NewReader(httpPayload()))), 413},
			{s.request("GET", "/nowhere", nil), 404},
		} {
			s.equal("status", s.open(c.request).StatusCode, c.want)
		}
	})
}

func TestGuardsRefuseHTTP2Streams(t *testing.T) {
	h2Each(t, server.Config{}, func(s *h2Site) {
		sem, err := semaphore.New(semaphore.Config{Limit: 1, Queue: semaphore.NoQueue})
		s.Must(err)
		s.handle("/loop", server.Guard(sem)(httpEcho))
		s.handle("/std", server.FromHTTP(server.GuardHTTP(sem)(http.HandlerFunc(h2Converse))))
		body, say := s.upload()
		holder := s.open(s.request("POST", "/std", body))
		for _, path := range []string{"/loop", "/std"} {
			got := s.ask("POST", path, strings.NewReader(httpPayload()))
			s.equal(path, fmt.Sprint(got.StatusCode, got.Header["Retry-After"]), "429 [1]")
		}
		say.Close()
		s.finish(holder)
		s.equal("afterwards", s.get("/loop").StatusCode, 200)
	})
}

func TestHTTP2UploadsThatWaitForAPermitDoNotStarveItsHolder(t *testing.T) {
	h2Virtual(t, server.Config{}, func(s *h2Site) {
		sem, err := semaphore.New(semaphore.Config{Limit: 1})
		s.Must(err)
		s.handle("/", server.Guard(sem)(func(w *server.Response, r *server.Request) error {
			err := r.Task().Sleep(time.Second) // by when the others have filled their windows
			n, copyErr := io.Copy(io.Discard, r.Body())
			return errors.Join(err, copyErr, w.Text(200, fmt.Sprint(n)))
		}))
		s.get("/hello")
		replies := make(chan string, 3)
		for range cap(replies) {
			go func() { replies <- s.ask("POST", "/", strings.NewReader(httpPayload()+httpPayload())).text }()
		}
		time.Sleep(time.Second / 2)
		if used, windows := budget.Used(), int64(3*256<<10); used < windows || used > 2*windows {
			s.Errorf("%d bytes are counted for three windows, which hold %d", used, windows)
		}
		for range cap(replies) {
			s.equal("bytes read", rig.Receive(s, replies), fmt.Sprint(2<<20))
		}
	})
}

func TestBodyReaderThatOutlivesItsHandlerKeepsNoMemoryPermit(t *testing.T) {
	const limit, size = 1 << 20, 400_000 // so that one body at a time has a permit
	useBudget(t, limit)
	budget.AddShared(limit/4 + 1)
	defer budget.AddShared(-limit/4 - 1)
	h2Virtual(t, server.Config{}, func(s *h2Site) {
		gate, left := s.gate(), make(chan error, 1)
		s.handle("/hold", func(_ *server.Response, r *server.Request) error {
			_, err := r.ReadBody()
			return errors.Join(err, gate.wait(r))
		})
		s.handle("/leave", func(_ *server.Response, r *server.Request) error {
			scheduler.Go(context.WithoutCancel(r.Context()), r.Task().Loop(), func(*scheduler.Task) ([]byte, error) {
				body, err := r.ReadBody()
				left <- err
				return body, nil
			})
			return r.Task().Sleep(time.Second)
		})
		post := func(path string) int {
			return s.ask("POST", path, strings.NewReader(httpPayload()[:size])).StatusCode
		}
		held := make(chan int, 1)
		go func() { held <- post("/hold") }()
		gate.awaitHandler()
		s.equal("the request that left its reader", post("/leave"), 200)
		time.Sleep(2 * time.Second) // by when its stream has closed
		s.equal("readers that have given up waiting", len(left), 0)
		gate.open()
		s.equal("the request that had the permit", rig.Receive(s, held), 200)
		_ = rig.Receive(s, left)
		s.equal("the next large body", post("/hold"), 200)
	})
}

func TestCrowdedHTTP2ConnectionsLeaveRoomForOtherClients(t *testing.T) {
	rig.Simulate(t, rig.Seed(t), sim.Faults{}, func(r *rig.Rig) {
		const crowded, each = 11, 100
		s, statuses := h2Start(r, server.Config{MaxConnections: crowded + 1}), map[int]int{}
		s.mount("/", func(w http.ResponseWriter, r *http.Request) {
			w.(http.Flusher).Flush()
			<-r.Context().Done()
		})
		for range crowded {
			s.client = s.clientFor(s.ln.Addr(), s.cert.Client())
			for range each {
				statuses[s.open(s.request("GET", "/", nil)).StatusCode]++
			}
		}
		s.equal("statuses", fmt.Sprint(statuses), fmt.Sprint(map[int]int{200: 1024 + crowded, 503: crowded*(each-1) - 1024}))
		s.client = s.clientFor(s.ln.Addr(), s.cert.Client())
		s.equal("another client's status", s.open(s.request("GET", "/", nil)).StatusCode, 200)
	})
}

func TestHTTP2UploadThatStallsTimesOutButAConversationMayPause(t *testing.T) {
	h2Virtual(t, server.Config{BodyTimeout: 5 * time.Second}, func(s *h2Site) {
		s.mount("/read", func(w http.ResponseWriter, r *http.Request) {
			_, err := io.ReadAll(r.Body)
			fmt.Fprint(w, errors.Is(err, os.ErrDeadlineExceeded))
		})
		s.mount("/converse", h2Converse)
		began := time.Now()
		body, _ := s.upload()
		s.equal("status", s.open(s.request("POST", "/echo", body)).StatusCode, 408)
		(&tcpServer{Rig: s.Rig}).expectAbout(began, 5*time.Second)
		body, _ = s.upload()
		s.equal("timed out", s.ask("POST", "/read", body).text, "true")

		body, say := s.upload()
		reply := s.open(s.request("POST", "/converse", body))
		time.Sleep(time.Hour)
		_, _ = io.WriteString(say, "still here")
		s.wantNext(reply.Body, "still here")
	})
}

func TestHTTP2StreamThatIsNotReadHoldsItsProducerBackAndThenFailsAlone(t *testing.T) {
	h2Virtual(t, server.Config{WriteTimeout: 10 * time.Second}, func(s *h2Site) {
		var produced atomic.Int64
		failed := make(chan error, 1)
		flood := func(w io.Writer) (err error) {
			for ; err == nil; produced.Add(1000) {
				_, err = w.Write(make([]byte, 1000))
			}
			failed <- err
			return err
		}
		s.handle("/loop", func(w *server.Response, _ *server.Request) error { return flood(w) })
		s.mount("/std", func(w http.ResponseWriter, _ *http.Request) { _ = flood(w) })
		for _, path := range []string{"/loop", "/std"} {
			produced.Store(0)
			began, reply := time.Now(), s.open(s.request("GET", path, nil))
			s.equal("hello", s.get("/hello").text, "hello")
			_ = rig.Receive(s, failed)
			(&tcpServer{Rig: s.Rig}).expectAbout(began, 10*time.Second)
			if _, err := io.ReadAll(reply.Body); err == nil || produced.Load() > 512<<10 {
				s.Fatalf("%s produced %d bytes, and the client got %v", path, produced.Load(), err)
			}
		}
		s.Eventually("nothing is held", func() bool { return budget.Used() == 0 })
		s.equal("connections", s.ln.Connections(), 1)
		s.wantNoFailureLogged()
	})
}

func TestStalledHTTP2StreamsCountAgainstTheMemoryBudget(t *testing.T) {
	h2Virtual(t, server.Config{}, func(s *h2Site) {
		budget.SetLimit(256 << 10)
		defer budget.SetLimit(0)
		failed := make(chan error, 32)
		s.handle("/", func(w *server.Response, _ *server.Request) error {
			_, err := w.WriteString(httpPayload())
			failed <- err
			return err
		})
		for range cap(failed) {
			if response, err := s.client.Do(s.request("GET", "/", nil)); err == nil {
				defer response.Body.Close()
			}
		}
		s.wantErr(rig.Receive(s, failed), backpressure.ErrMemoryBudget)
	})
}

func TestIdleHTTP2ConnectionIsClosedButAQuietStreamIsKept(t *testing.T) {
	h2Virtual(t, server.Config{IdleTimeout: time.Minute}, func(s *h2Site) {
		s.handle("/", func(w *server.Response, r *server.Request) error {
			err := errors.Join(w.Flush(), r.Task().Sleep(time.Hour))
			_, writeErr := w.WriteString("late")
			return errors.Join(err, writeErr)
		})
		s.equal("body", s.get("/").text, "late")
		time.Sleep(59 * time.Second)
		s.equal("connections", s.ln.Connections(), 1)
		time.Sleep(3 * time.Second)
		s.equal("connections", s.ln.Connections(), 0)
	})
}

func TestStopFinishesHTTP2RequestsAndEndsEventStreamsCleanly(t *testing.T) {
	h2Each(t, server.Config{}, func(s *h2Site) {
		gate := s.gate()
		s.handle("/slow", gate.before(httpHello))
		s.handle("/events", func(w *server.Response, _ *server.Request) error {
			events, err := w.Events()
			if err != nil {
				return err
			}
			return events.Wait()
		})
		s.mount("/std/events", func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "text/event-stream")
			w.(http.Flusher).Flush()
			<-r.Context().Done()
		})
		streams := []httpReply{s.open(s.request("GET", "/events", nil)), s.open(s.request("GET", "/std/events", nil))}
		go func() {
			gate.awaitHandler()
			s.drain()
			gate.open()
		}()
		s.equal("body", s.get("/slow").text, "hello")
		for _, stream := range streams {
			s.finish(stream)
		}
		s.Must(s.wait())
		s.wantNoFailureLogged()
	})
}

func TestStopSendsAnIdleHTTP2ConnectionGOAWAY(t *testing.T) {
	h2Virtual(t, server.Config{}, func(s *h2Site) {
		const settings, goAway = 4, 7
		cfg := s.cert.Client()
		cfg.NextProtos = []string{"h2"}
		c := s.wire(s.shake(s.ln.Addr(), cfg))
		s.drain() // even before the preface
		time.Sleep(1500 * time.Millisecond)
		c.send("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + string([]byte{0, 0, 0, settings, 0, 0, 0, 0, 0}))
		frames := c.rest()
		c.Close()
		s.equal("the last frame", frames[len(frames)-17:], string([]byte{0, 0, 8, goAway, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0}))
		s.Must(s.wait())
	})
}

func TestStopServesAnHTTP2RequestThatCrossesTheFirstGOAWAY(t *testing.T) {
	h2Virtual(t, server.Config{}, func(s *h2Site) {
		const data, headers, settings, goAway, endStreamAndHeaders = 0, 1, 4, 7, 5
		s.handle("/", httpHello)
		cfg := s.cert.Client()
		cfg.NextProtos = []string{"h2"}
		conn := s.shake(s.ln.Addr(), cfg)
		awaitFrame := func(kind byte) string {
			for {
				header := make([]byte, 9)
				_, err := io.ReadFull(conn, header)
				s.Must(err)
				payload := make([]byte, int(header[1])<<8|int(header[2]))
				_, err = io.ReadFull(conn, payload)
				if s.Must(err); header[3] == kind {
					return string(payload)
				}
			}
		}
		c := s.wire(conn)
		c.send("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + string([]byte{0, 0, 0, settings, 0, 0, 0, 0, 0}))
		awaitFrame(settings)
		s.drain()
		s.equal("the notice", awaitFrame(goAway), "\x7f\xff\xff\xff\x00\x00\x00\x00")
		const getRootOfA = "\x82\x87\x84\x01\x01a" // in HPACK
		c.send(string([]byte{0, 0, byte(len(getRootOfA)), headers, endStreamAndHeaders, 0, 0, 0, 1}) + getRootOfA)
		s.equal("the body", awaitFrame(data), "hello")
		s.equal("the final GOAWAY", awaitFrame(goAway), "\x00\x00\x00\x01\x00\x00\x00\x00")
		c.Close()
		s.Must(s.wait())
	})
}

func TestStopWaitsForAnHTTP2HandlerWhoseConnectionHasGone(t *testing.T) {
	h2Virtual(t, server.Config{}, func(s *h2Site) {
		var returned atomic.Bool
		s.mount("/", func(w http.ResponseWriter, _ *http.Request) {
			w.(http.Flusher).Flush()
			time.Sleep(20 * time.Second)
			returned.Store(true)
		})
		s.open(s.request("GET", "/", nil)).Body.Close()
		s.client.CloseIdleConnections()
		time.Sleep(10 * time.Second)
		s.equal("connections", s.ln.Connections(), 1)
		s.drain()
		s.Must(s.wait())
		s.equal("returned", returned.Load(), true)
	})
}

func TestHTTP2ConnectionThatDiesWithAStreamOpenIsLetGo(t *testing.T) {
	const clients = 40
	h2Virtual(t, server.Config{}, func(s *h2Site) {
		var states []weak.Pointer[tls.ConnectionState]
		s.handle("/", func(w *server.Response, r *server.Request) error {
			states = append(states, weak.Make(r.TLS()))
			return errors.Join(w.Flush(), r.Task().Sleep(time.Hour))
		})
		for range clients {
			conn, err := s.client.Transport.(*http.Transport).NewClientConn(s.Context(), "https", "test:443")
			s.Must(err)
			response, err := conn.RoundTrip(s.request("GET", "/", nil))
			s.Must(err)
			conn.Close()
			response.Body.Close()
		}
		time.Sleep(10 * time.Second)
		runtime.GC()
		runtime.GC() // the second empties the pools
		s.onLoop(func() {
			// The runtime drops stopped timers only now and then.
			if kept := slices.DeleteFunc(states, func(p weak.Pointer[tls.ConnectionState]) bool { return p.Value() == nil }); len(kept) > clients/2 {
				s.Errorf("%d of %d are still in memory", len(kept), clients)
			}
		})
	})
}
