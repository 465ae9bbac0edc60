package server_test

// Clients here are slow but steady, and together want many times the budget. None may be cut off.

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rota/rota/backpressure"
	"github.com/rota/rota/internal/driver/sim"
	"github.com/rota/rota/internal/loop/budget"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/server"
)

// steadily moves 50 KB every 100 ms.
func steadily(to io.Writer, from io.Reader, size int) error {
	for ; size > 0; size -= 50_000 {
		if _, err := io.CopyN(to, from, int64(min(size, 50_000))); err != nil {
			return err
		}
		time.Sleep(100 * time.Millisecond)
	}
	return nil
}

// unevicted runs test on a network without faults, and checks that the budget held and evicted nobody.
func unevicted(t *testing.T, limit int64, test func(*rig.Rig)) {
	useBudget(t, limit)
	rig.Simulate(t, rig.Seed(t), sim.Faults{}, func(r *rig.Rig) {
		before, done := budget.Evictions(), make(chan struct{})
		var watcher sync.WaitGroup
		watcher.Go(func() {
			for !r.Failed() {
				select {
				case <-done:
					return
				case <-time.After(20 * time.Millisecond):
					wantWithinBudget(r)
				}
			}
		})
		defer watcher.Wait()
		defer close(done)
		test(r)
		if n := budget.Evictions() - before; n > 0 {
			r.Errorf("%d holders were evicted", n)
		}
	})
}

// crowd runs so many clients at once, and calls meanwhile once they are under way.
func crowd(r *rig.Rig, clients int, client func() error, meanwhile func()) {
	var all sync.WaitGroup
	failures := make(chan error, clients)
	for range clients {
		all.Go(func() {
			if err := client(); err != nil {
				failures <- err
			}
		})
	}
	time.Sleep(time.Second)
	meanwhile()
	all.Wait()
	if n := len(failures); n > 0 {
		r.Errorf("%d of %d clients failed, the first with: %v", n, clients, <-failures)
	}
}

func (s *httpSite) wantServedAtOnce() {
	start := time.Now()
	s.dial("").wantAlive()
	if waited := time.Since(start); waited > 100*time.Millisecond { // on the virtual clock
		s.Errorf("a small request waited for %v", waited)
	}
}

func readSteadily(size int, response *http.Response, err error) error {
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return errors.New(response.Status)
	}
	return steadily(io.Discard, response.Body, size)
}

func TestSteadyReadersOfLargeRepliesAllComplete(t *testing.T) {
	const size = 1_000_000
	doc := strings.Repeat("x", size)
	sendJSON := func(w *server.Response, _ *server.Request) error { return w.JSON(200, doc) }
	for name, c := range map[string]struct {
		clients int
		limit   int64
		http2   bool
		handler server.HandlerFunc
	}{
		"JSON":           {300, 64 << 20, false, sendJSON},
		"JSON on HTTP/2": {30, 8 << 20, true, sendJSON},
		"static":         {60, 4 << 20, false, func(w *server.Response, _ *server.Request) error { return w.Text(200, doc) }},
		"http.Handler":   {60, 4 << 20, false, server.FromHTTP(stdSay(doc))},
	} {
		t.Run(name, func(t *testing.T) {
			unevicted(t, c.limit, func(r *rig.Rig) {
				s := httpStart(r, server.Config{CleartextHTTP2: true}, "127.0.0.1:0", nil)
				s.handle("/doc/{id}", c.handler)
				client := s.clientSpeaking(c.http2)
				var answered atomic.Int64
				crowd(r, c.clients, func() error {
					response, err := client.Do(s.request("GET", "/doc/1", nil))
					// Goroutines that resume at one instant all see the same free memory, and may overshoot the budget.
					time.Sleep(time.Duration(answered.Add(1)) * time.Millisecond)
					return readSteadily(size, response, err)
				}, s.wantServedAtOnce)
			})
		})
	}
}

func TestSlowDownloadsOfAStaticSliceLeaveRoomForOthers(t *testing.T) {
	unevicted(t, 16<<20, func(r *rig.Rig) {
		s := httpStart(r, server.Config{}, "127.0.0.1:0", nil)
		static, doc, returned := make([]byte, 2<<20), strings.Repeat("x", 1<<20), make(chan struct{}, 1)
		s.handle("/static", func(w *server.Response, _ *server.Request) error { return w.Bytes(200, "", static) })
		s.handle("/json", underLock(r, returned)(wholeSenders(doc)["/json"]))
		crowd(r, 20, func() error { return steadily(io.Discard, s.dial(httpHead("GET /static")), len(static)) }, func() {
			c := s.dial(httpHead("GET /json"))
			rig.Receive(s, returned)
			c.want(200, `"`+doc+`"`)
		})
	})
}

func TestSteadyUploadsThatAreReadWholeAllComplete(t *testing.T) {
	const size = 500_000
	for name, http2 := range map[string]bool{"HTTP/1.1": false, "HTTP/2": true} {
		t.Run(name, func(t *testing.T) {
			unevicted(t, 16<<20, func(r *rig.Rig) {
				s := httpStart(r, server.Config{CleartextHTTP2: true}, "127.0.0.1:0", nil)
				s.handle("/", func(_ *server.Response, r *server.Request) error {
					_, err := r.ReadBody()
					return errors.Join(err, r.Task().Sleep(time.Second))
				})
				client := s.clientSpeaking(http2)
				crowd(r, 40, func() error {
					body, upload := io.Pipe()
					go func() { upload.CloseWithError(steadily(upload, strings.NewReader(httpPayload()), size)) }()
					request := s.request("POST", "/", body)
					request.ContentLength = size
					response, err := client.Do(request)
					return readSteadily(0, response, err)
				}, s.wantServedAtOnce)
			})
		})
	}
}

func (s *httpSite) clientSpeaking(http2 bool) *http.Client {
	if http2 {
		return (&tlsSite{httpSite: s}).clientFor(s.ln.Addr(), nil)
	}
	return s.client()
}

func TestSteadyTCPPeersAllComplete(t *testing.T) {
	const size = 500_000
	for name, request := range map[string]string{"large frames both ways": prefixed(size), "large replies": prefixed(1)} {
		t.Run(name, func(t *testing.T) {
			unevicted(t, 8<<20, func(r *rig.Rig) {
				s := tcpServe(r, server.Config{}, tcpHandler{Framing: server.LengthPrefixed{}, Frame: func(c *tcpConn, _ []byte) error {
					_, err := c.Write([]byte(httpPayload()[:size]))
					return err
				}})
				crowd(r, 50, func() error {
					c := s.dial()
					return errors.Join(steadily(c, strings.NewReader(request), len(request)), steadily(io.Discard, c, size))
				}, func() {})
			})
		})
	}
}

func TestHTTP2UploadsAreRefusedOnceTheirWindowsFillTheBudget(t *testing.T) {
	useBudget(t, 1<<20)
	h2Virtual(t, server.Config{}, func(s *h2Site) {
		s.handle("/", func(w *server.Response, r *server.Request) error {
			return errors.Join(w.Flush(), r.Task().Sleep(10*time.Second))
		})
		statuses := map[int]int{}
		for range 24 {
			statuses[s.open(s.request("POST", "/", strings.NewReader(httpPayload()))).StatusCode]++
			time.Sleep(100 * time.Millisecond) // for its window to fill
		}
		if statuses[200] < 8 || statuses[200] > 17 || statuses[200]+statuses[503] != 24 {
			s.Errorf("with windows of 64 KiB, the statuses were %v", statuses)
		}
		s.equal("a small reply", s.get("/hello").text, "hello")
	})
}

func TestStalledReadersOfLargeRepliesMakeWayForOthers(t *testing.T) {
	useBudget(t, 8<<20)
	h2Virtual(t, server.Config{}, func(s *h2Site) {
		doc := strings.Repeat("x", 1<<20)
		s.handle("/json", wholeSenders(doc)["/json"])
		for range 12 {
			s.dialTo(s.plain.Addr()).send(httpHead("GET /json"))
		}
		time.Sleep(time.Second)
		s.secure().send(httpHead("GET /json")).want(200, `"`+doc+`"`)
	})
}

func TestEvictedHTTP2StreamSparesItsSiblings(t *testing.T) {
	useBudget(t, 8<<20)
	h2Virtual(t, server.Config{}, func(s *h2Site) {
		s.handle("/json", wholeSenders(strings.Repeat("x", 1<<20))["/json"])
		s.handle("/endless", endless)
		sibling, stalled := s.open(s.request("GET", "/endless", nil)), s.open(s.request("GET", "/json", nil))
		for range 10 {
			s.dialTo(s.plain.Addr()).send(httpHead("GET /json"))
		}
		s.Must(steadily(io.Discard, sibling.Body, 5_000_000))
		_, err := io.Copy(io.Discard, stalled.Body)
		s.equal("the stalled stream was reset", err != nil, true)
	})
}

// A TCP subscriber's backlog is 300 KB less what the network holds, so copies would take over 300 MB.
func TestSubscribersShareOneCopyOfAMessage(t *testing.T) {
	message := strings.Repeat("x", 300_000)
	for kind, clients := range map[string]int{"TCP": 2000, "WebSocket": 50, "events": 50, "events on HTTP2": 10} {
		t.Run(kind, func(t *testing.T) {
			unevicted(t, 2<<20, func(r *rig.Rig) {
				s := topicStart(r, 2, server.TopicsConfig{})
				all := make([]topicClient, clients)
				for i := range all {
					all[i] = s.subscribe(kind, "news")
				}
				s.publish("news", message, clients)
				time.Sleep(time.Second)
				used, _ := backpressure.MemoryUse()
				if kind != "events on HTTP2" && (used < int64(len(message)) || used >= 2*int64(len(message))) {
					r.Errorf("%d bytes are counted", used)
				}
				for _, c := range all {
					c.want(message)
					c.Close()
				}
			})
		})
	}
}

func TestSharedMessageReachesSubscribersOverTLS(t *testing.T) {
	h2Each(t, server.Config{}, func(s *h2Site) {
		topics, err := server.NewTopics(server.TopicsConfig{})
		s.Must(err)
		s.handle("/{topic}", (&topicSite{topics: topics, ended: make(chan error, 2)}).serveEvents)
		bodies := []io.Reader{s.secure().send(httpHead("GET /news")).head().Body, s.open(s.request("GET", "/news", nil)).Body}
		for _, body := range bodies {
			s.wantNext(body, "data: ready\n\n")
		}
		message := fmt.Sprintf("%x", httpPayload()[:150_000])
		s.Must(errors.Join(topics.Publish("news", []byte(message)), topics.Publish("news", []byte("small"))))
		for _, body := range bodies {
			s.wantNext(bufio.NewReader(body), "data: "+message+"\n\ndata: small\n\n")
		}
	})
}

func TestMessagesLargerThanMaxBacklogSpareASubscriberThatIsReading(t *testing.T) {
	topicEachKind(t, server.TopicsConfig{MaxBacklog: 64 << 10}, func(s *topicSite, kind string) {
		c, messages := s.subscribe(kind, "news"), []string{topicNumbered(0, 1_000_000), topicNumbered(1, 1_000_000), "small"}
		for _, message := range messages {
			s.publish("news", message, 1)
		}
		c.want(messages...)
	})
}

func TestStalledSubscribersGiveBackSharedMessages(t *testing.T) {
	for _, kind := range topicKinds {
		t.Run(kind, func(t *testing.T) {
			useBudget(t, 1<<20)
			tcpVirtual(t, func(r *rig.Rig) {
				s := topicStart(r, 1, server.TopicsConfig{})
				s.subscribe(kind, "news")
				other := s.subscribe("TCP", "other")
				s.publish("news", topicNumbered(0, 1_000_000), 1)
				s.publish("other", "after it", 1)
				s.wantEnded(backpressure.ErrMemoryBudget)
				other.want("after it")
			})
		})
	}
}

func TestTricklingUploadsMakeWayForOthers(t *testing.T) {
	useBudget(t, 8<<20)
	httpVirtual(t, server.Config{}, func(s *httpSite) {
		request := httpPost("/echo", httpPayload())
		trickle := func() error {
			c := s.dial("")
			_, err := io.WriteString(c, request[:600<<10])
			for seconds := 0; err == nil && seconds < 40; seconds++ {
				time.Sleep(time.Second)
				_, err = io.WriteString(c, request[:2<<10])
			}
			c.Close()
			return nil // whether it was evicted or not
		}
		var status int
		crowd(s.Rig, 8, trickle, func() { status = s.dial(request).reply().StatusCode })
		s.equal("status", status, 200)
	})
}
