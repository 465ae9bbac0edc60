package server_test

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/semaphore"
	"github.com/rota/rota/server"
)

func newSemaphore(r *rig.Rig, cfg semaphore.Config) *semaphore.Semaphore {
	r.Helper()
	sem, err := semaphore.New(cfg)
	r.Must(err)
	return sem
}

// occupied returns a semaphore whose one permit the test holds.
func occupied(r *rig.Rig, queue int) (*semaphore.Semaphore, *semaphore.Permit) {
	r.Helper()
	sem := newSemaphore(r, semaphore.Config{Limit: 1, Queue: queue, Timeout: rig.Patience / 2})
	permit, err := sem.TryAcquire(1)
	r.Must(err)
	return sem, permit
}

func awaitStats(r *rig.Rig, sem *semaphore.Semaphore, inUse, waiting int) {
	r.Helper()
	r.Eventually(fmt.Sprintf("%d are in use and %d wait", inUse, waiting), func() bool {
		stats := sem.Stats()
		return stats.InUse == inUse && stats.Waiting == waiting
	})
}

func (c *httpWire) wantRetry(status int) {
	c.site.Helper()
	reply := c.reply()
	c.site.equal("status", reply.StatusCode, status)
	c.site.equal("Retry-After", reply.Header.Get("Retry-After"), "1")
}

func TestGuardedGroupQueuesThenRefuses(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		sem, permit := occupied(s.Rig, 1)
		s.onLoop(func() {
			group := s.mux.With(server.Guard(sem))
			group.Handle("/a", httpHello)
			group.Handle("/b", httpHello)
		})
		waiter := s.dial(httpHead("GET /a"))
		awaitStats(s.Rig, sem, 1, 1)
		refused := s.dial(httpHead("GET /b"))
		refused.wantRetry(429)
		refused.wantAlive()
		permit.Release()
		waiter.want(200, "hello")
		awaitStats(s.Rig, sem, 0, 0)
		sem.Close()
		waiter.send(httpHead("GET /a")).wantRetry(503)
		s.wantNoFailureLogged()
	})
}

func TestGuardRefusesAtItsTimeout(t *testing.T) {
	httpVirtual(t, server.Config{}, func(s *httpSite) {
		sem, _ := occupied(s.Rig, 1)
		s.handle("/", server.Guard(sem)(httpHello))
		start := time.Now()
		s.dial(httpHead("GET /")).wantRetry(429)
		s.equal("the wait", time.Since(start).Round(100*time.Millisecond), rig.Patience/2)
	})
}

func TestRefusalComesBeforeTheBody(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		sem, _ := occupied(s.Rig, semaphore.NoQueue)
		s.handle("/", server.Guard(sem)(httpEcho))
		s.dial(httpHead("POST /", httpLength(10), "Expect: 100-continue")).wantLast(429)

		// This client reads nothing until it has sent everything, and must not meet a reset.
		uploader := s.dial(httpHead("POST /", httpLength(4*len(httpPayload()))))
		uploader.send(strings.Repeat(httpPayload(), 4)).wantLast(429)
	})
}

func TestWaiterWhoseClientLeftGivesUpItsPlace(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		sem, _ := occupied(s.Rig, 1)
		s.handle("/", server.Guard(sem)(httpHello))
		start := time.Now()
		for _, leave := range []func(*httpWire){
			func(c *httpWire) { s.Must(c.Close()) },
			func(c *httpWire) { s.Reset(c.Client) },
			func(c *httpWire) { s.Must(c.CloseWrite()); c.wantRetry(429) },
		} {
			c := s.dial(httpHead("GET /"))
			awaitStats(s.Rig, sem, 1, 1)
			leave(c)
			awaitStats(s.Rig, sem, 1, 0)
		}
		s.equal("left by the timeout", time.Since(start) >= rig.Patience/2, false)
		s.wantNoFailureLogged()
	})
}

func TestWaiterWhoseClientLeftIsNoticedWhileReadingIsPaused(t *testing.T) {
	rig.Real(t, func(r *rig.Rig) {
		if r.Driver != "epoll" {
			r.Skip("only epoll sees a FIN behind unread input")
		}
		s, start := httpStart(r, server.Config{}, "127.0.0.1:0", nil), time.Now()
		sem, _ := occupied(r, 1)
		s.handle("/", server.Guard(sem)(httpEcho))
		c := s.dial(httpPost("/", httpPayload()[:100_000]))
		awaitStats(r, sem, 1, 1)
		s.Must(c.CloseWrite())
		c.wantRetry(429)
		s.equal("left by the timeout", time.Since(start) >= rig.Patience/2, false)
	})
}

func TestPermitReturnsWhateverTheHandlerDid(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		sem := newSemaphore(s.Rig, semaphore.Config{Limit: 1, Queue: semaphore.NoQueue})
		s.handle("/{how}", server.Guard(sem)(func(_ *server.Response, r *server.Request) error {
			switch r.PathValue("how") {
			case "panic":
				panic("boom")
			case "exit":
				runtime.Goexit()
			}
			return errors.New("boom")
		}))
		for _, how := range []string{"panic", "exit", "error", "error"} {
			s.equal(how, s.dial(httpHead("GET /"+how)).reply().StatusCode, 500)
		}
	})
}

func TestTrickledBodyCannotKeepAPermit(t *testing.T) {
	httpVirtual(t, server.Config{BodyTimeout: 5 * time.Second}, func(s *httpSite) {
		sem := newSemaphore(s.Rig, semaphore.Config{Limit: 1})
		s.handle("/", server.Guard(sem)(httpEcho))
		trickler := s.dial(httpHead("POST /", httpLength(1000)))
		awaitStats(s.Rig, sem, 1, 0)
		// The time that this one spends in the queue is not held against its body.
		waiter := s.dial(httpHead("POST /", httpLength(2)) + "o")
		for range 7 {
			time.Sleep(time.Second)
			trickler.send("x")
		}
		trickler.wantLast(http.StatusRequestTimeout)
		waiter.send("k").want(200, "ok")
	})
}

func TestGuardByKeepsKeysApart(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		tenants, err := semaphore.NewKeyed[string](semaphore.KeyedConfig{PerKey: semaphore.Config{Limit: 1, Queue: semaphore.NoQueue}})
		s.Must(err)
		gate := s.gate()
		tenant := func(r *server.Request) string { return r.PathValue("tenant") }
		s.handle("/{tenant}", server.GuardBy(tenants, tenant)(gate.before(func(w *server.Response, r *server.Request) error {
			return w.Text(200, fmt.Sprint(r.ClientKey().Contains(r.RemoteAddr().(*net.TCPAddr).AddrPort().Addr().Unmap())))
		})))
		a := s.dial(httpHead("GET /a"))
		gate.awaitHandler()
		s.dial(httpHead("GET /a")).wantRetry(429)
		b := s.dial(httpHead("GET /b"))
		gate.awaitHandler()
		gate.open()
		a.want(200, "true")
		b.want(200, "true")
	})
}

func TestGuardedFramesWaitInOrderOrAreRefused(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		sem, permit := occupied(r, 1)
		busy := func(c *tcpConn, frame []byte, reason error) error {
			if !errors.Is(reason, semaphore.ErrRefused) {
				return reason
			}
			return tcpEcho(c, append([]byte("busy "), frame...))
		}
		s := tcpServe(r, server.Config{}, tcpHandler{Framing: server.Lines{}, Frame: server.GuardFrames(sem, tcpEcho, busy)})
		leaver, waiter, late := s.dial(), s.dial(), s.dial()
		leaver.send("a\n")
		awaitStats(r, sem, 1, 1)
		leaver.finish("")
		leaver.expectLast("busy a\n")

		waiter.send("b\nc\n")
		awaitStats(r, sem, 1, 1)
		late.send("d\n")
		late.expect("busy d\n")
		permit.Release()
		waiter.expect("b\nc\n")
		awaitStats(r, sem, 0, 0)
		late.roundTrip("e\n")
	})
}

func TestConnectionIsPausedWhileItsFrameWaits(t *testing.T) {
	tcpVirtual(t, func(r *rig.Rig) {
		sem, permit := occupied(r, 1)
		s := tcpServe(r, server.Config{}, tcpHandler{Frame: server.GuardFrames(sem, tcpEcho, nil)})
		c, sent := s.dial(), make(chan error, 1)
		go func() {
			_, err := io.WriteString(c, httpPayload())
			sent <- err
		}()
		if time.Sleep(time.Second); len(sent) > 0 {
			r.Fatal("everything was read while the first frame waited")
		}
		permit.Release()
		c.expect(httpPayload())
		r.Must(rig.Receive(r, sent))
	})
}

func TestRefusedFrameWithoutAnAnswerClosesItsConnection(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		users, err := semaphore.NewKeyed[string](semaphore.KeyedConfig{PerKey: semaphore.Config{Limit: 1, Queue: semaphore.NoQueue}})
		r.Must(err)
		_, err = users.TryAcquire("", 1)
		r.Must(err)
		key := func(c *tcpConn) string { return c.State.user }
		s := tcpServe(r, server.Config{}, tcpHandler{Frame: server.GuardFramesBy(users, key, tcpEcho, nil)})
		c := s.dial()
		c.send("a")
		c.expectLast("")
		s.expectReason(semaphore.ErrQueueFull)
	})
}
