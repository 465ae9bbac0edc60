package server_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/net/http2"

	"github.com/rota/rota/internal/loop/budget"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/server"
)

func h2Sleeper(_ *server.Response, r *server.Request) error { return r.Task().Sleep(time.Hour) }

func TestEachHTTP2FloodGetsGOAWAYWhileOthersAreServed(t *testing.T) {
	// Each is called with an open upload, and the number of earlier calls.
	floods := map[string]func(c *h2Wire, upload uint32, i int) error{
		"resets": func(c *h2Wire, _ uint32, _ int) error {
			return c.WriteRSTStream(c.begin("GET", "/hello"), http2.ErrCodeCancel)
		},
		"provoked resets":    func(c *h2Wire, _ uint32, _ int) error { return c.WriteWindowUpdate(c.begin("GET", "/sleep"), 0) },
		"malformed requests": func(c *h2Wire, _ uint32, _ int) error { c.begin("GET", "/", "Upper=x"); return nil },
		"too many streams":   func(c *h2Wire, _ uint32, _ int) error { c.begin("GET", "/sleep"); return nil },
		"PING":               func(c *h2Wire, _ uint32, _ int) error { return c.WritePing(false, [8]byte{}) },
		"SETTINGS":           func(c *h2Wire, _ uint32, _ int) error { return c.WriteSettings(h2Window(100)) },
		"PRIORITY":           func(c *h2Wire, id uint32, _ int) error { return c.WritePriority(id, http2.PriorityParam{}) },
		"empty DATA":         func(c *h2Wire, id uint32, _ int) error { return c.WriteData(id, false, nil) },
		"padding":            func(c *h2Wire, id uint32, _ int) error { return c.WriteDataPadded(id, false, nil, []byte{0}) },
		"unknown frames":     func(c *h2Wire, _ uint32, _ int) error { return c.WriteRawFrame(0x42, 0, 0, nil) },
		"tiny windows":       func(c *h2Wire, _ uint32, _ int) error { return c.WriteWindowUpdate(0, 1) },
		"CONTINUATION": func(c *h2Wire, id uint32, i int) error {
			if i == 0 {
				return c.WriteHeaders(http2.HeadersFrameParam{StreamID: id + 2})
			}
			return c.WriteContinuation(id+2, false, nil)
		},
		"compressed headers": func(c *h2Wire, _ uint32, i int) error {
			if i == 0 {
				c.begin("GET", "/", slices.Repeat([]string{"x=" + strings.Repeat("x", 4000)}, 10_000)...)
			}
			return nil
		},
	}
	for name, flood := range floods {
		t.Run(name, func(t *testing.T) {
			h2Each(t, server.Config{CleartextHTTP2: true}, func(s *h2Site) {
				s.handle("/sleep", h2Sleeper)
				c, other := s.frames(), s.frames()
				upload := c.begin("POST", "/sleep")
				for i := range 2000 {
					s.Must(flood(c, upload, i))
				}
				sent := make(chan error)
				go func() { sent <- c.out.Flush() }()
				other.wantAlive()
				var last *http2.GoAwayFrame
				for last == nil {
					f, err := c.ReadFrame()
					s.Must(err)
					last, _ = f.(*http2.GoAwayFrame)
				}
				s.equal("code", last.ErrCode, http2.ErrCodeEnhanceYourCalm)
				_, err := c.ReadFrame()
				s.wantErr(err, io.EOF)
				s.Must(rig.Receive(s, sent))
				other.wantAlive()
				c.conn.Close()
				other.conn.Close()
				s.Eventually("both are gone", func() bool { return s.plain.Connections() == 0 && budget.Used() == 0 })
				s.wantNoFailureLogged()
			})
		})
	}
}

func TestBusyHTTP2ClientsAreNoFlood(t *testing.T) {
	h2Wired(t, server.Config{}, func(s *h2Site) {
		s.handle("/sleep", h2Sleeper)
		c := s.frames()
		s.Must(c.WriteWindowUpdate(0, 1<<30))
		for range 1500 { // as gRPC does, and a client that closes each reply unread
			id := c.begin("GET", "/hello")
			s.equal("reply", c.reply(id), "200 hello")
			s.Must(c.WriteRSTStream(id, http2.ErrCodeCancel))
			s.Must(c.WritePing(false, [8]byte{}))
		}
		for range 20 { // and one that gives up on all of its requests, again and again
			var ids []uint32
			for range 250 {
				ids = append(ids, c.begin("GET", "/sleep"))
			}
			c.sync()
			time.Sleep(100 * time.Millisecond)
			for _, id := range ids {
				s.Must(c.WriteRSTStream(id, http2.ErrCodeCancel))
			}
		}
		c.wantAlive()
		for range 2000 { // and one that keeps its connection alive for hours
			c.sync()
			time.Sleep(200 * time.Millisecond)
		}
		c.wantAlive()
	})
}

func TestResetHTTP2StreamsKeepTheirPlaceUntilTheirHandlersReturn(t *testing.T) {
	h2Wired(t, server.Config{HTTP2: server.HTTP2Config{MaxStreams: 3}}, func(s *h2Site) {
		var started atomic.Int32
		s.mount("/deaf", func(http.ResponseWriter, *http.Request) {
			started.Add(1)
			time.Sleep(10 * time.Second)
		})
		c, began := s.frames(), time.Now()
		s.equal("the setting", c.settings[http2.SettingMaxConcurrentStreams], uint32(3))
		for range 20 {
			id := c.begin("GET", "/deaf")
			c.sync()
			s.Must(c.WriteRSTStream(id, http2.ErrCodeCancel))
		}
		c.wantAlive()
		(&tcpServer{Rig: s.Rig}).expectAbout(began, 10*time.Second)
		s.equal("handlers", started.Load(), int32(3))
		for range 3 {
			c.begin("GET", "/deaf")
		}
		s.equal("a fourth stream", c.reply(c.begin("GET", "/hello")), "REFUSED_STREAM")
	})
}

func TestHTTP2ClientThatNeverReadsIsNoLongerRead(t *testing.T) {
	h2Wired(t, server.Config{WriteTimeout: 10 * time.Second}, func(s *h2Site) {
		var served atomic.Int32
		s.handle("/", func(w *server.Response, _ *server.Request) error {
			w.Header().Set("Set-Cookie", fmt.Sprintf("%4000d", served.Add(1))+strings.Repeat("~", 4000))
			return nil
		})
		c := s.frames()
		for err := error(nil); err == nil; err = c.out.Flush() {
			c.begin("GET", "/")
			time.Sleep(time.Millisecond)
		}
		if n := served.Load(); n > 200 {
			s.Errorf("%d heads of 4 KB were queued", n)
		}
	})
}

func TestHTTP2StreamThatClosesWhileOutputIsCongestedIsLetGo(t *testing.T) {
	h2Wired(t, server.Config{}, func(s *h2Site) {
		congested := make(chan struct{})
		s.mount("/refuse", func(w http.ResponseWriter, _ *http.Request) {
			<-congested
			w.WriteHeader(http.StatusUnauthorized)
		})
		s.handle("/", func(w *server.Response, _ *server.Request) error {
			w.Header().Set("Set-Cookie", strings.Repeat("~", 4000))
			return nil
		})
		c, last := s.frames(), uint32(0)
		upload := c.begin("POST", "/refuse")
		for range 200 {
			last = c.begin("GET", "/")
		}
		c.flush()
		time.Sleep(time.Second)
		close(congested)
		time.Sleep(2 * time.Second) // the upload's grace passes before the client reads on
		s.equal("the upload's reply", c.reply(upload), "401")
		s.equal("the last reply", c.reply(last), "200")
		c.conn.Close()
		s.Eventually("the connection is released", func() bool { return s.plain.Connections() == 0 })
	})
}

func TestUnfinishedHTTP2HeadTimesOut(t *testing.T) {
	h2Wired(t, server.Config{HeaderTimeout: 5 * time.Second}, func(s *h2Site) {
		c := s.frames()
		c.wantAlive()
		time.Sleep(time.Minute)
		began := time.Now()
		s.Must(c.WriteHeaders(http2.HeadersFrameParam{StreamID: 3}))
		for range 4 {
			c.flush()
			time.Sleep(time.Second)
			s.Must(c.WriteContinuation(3, false, []byte{0x82}))
		}
		s.equal("the end", c.reply(3), "GOAWAY PROTOCOL_ERROR")
		(&tcpServer{Rig: s.Rig}).expectAbout(began, 5*time.Second)
	})
}

func TestLargeHTTP2HeadsCountInTheBudget(t *testing.T) {
	useBudget(t, 4<<20)
	h2Wired(t, server.Config{}, func(s *h2Site) {
		s.handle("/", func(w *server.Response, r *server.Request) error { return errors.Join(w.Flush(), h2Sleeper(w, r)) })
		c, statuses := s.frames(), map[string]int{}
		for range 100 {
			c.begin("GET", "/", "x="+strings.Repeat("x", 60_000))
			statuses[h2Await[*http2.MetaHeadersFrame](c).PseudoValue("status")]++
			wantWithinBudget(s.Rig)
		}
		if statuses["200"] < 40 || statuses["200"] > 53 || statuses["200"]+statuses["503"] != 100 {
			s.Errorf("with room for 3 MiB of heads, the statuses were %v", statuses)
		}
		c.wantAlive()
		time.Sleep(time.Minute) // their clients are not the ones who keep them waiting
		s.equal("held", budget.Used() > int64(statuses["200"])*60_000, true)
	})
}

func FuzzHTTP2Connection(f *testing.F) {
	var seed bytes.Buffer
	w := http2.NewFramer(&seed, nil)
	const postEcho = "\x83\x86\x04\x05/echo\x01\x01a"
	_ = errors.Join(
		w.WriteHeaders(http2.HeadersFrameParam{StreamID: 1, BlockFragment: []byte(postEcho), EndHeaders: true}),
		w.WriteHeaders(http2.HeadersFrameParam{StreamID: 3, BlockFragment: []byte("\x83\x86\x04\x04/std\x0f\x0d\x014"), EndHeaders: true}),
		w.WriteSettings(h2Window(2)), w.WriteData(1, false, []byte("body")), w.WriteDataPadded(3, true, []byte("body"), []byte{0}),
		w.WriteHeaders(http2.HeadersFrameParam{StreamID: 1, BlockFragment: []byte("\x00\x01a\x01b"), EndHeaders: true, EndStream: true}),
		w.WriteWindowUpdate(1, 1), w.WriteRSTStream(3, http2.ErrCodeCancel), w.WritePing(false, [8]byte{}),
	)
	for step := range uint8(8) {
		f.Add(seed.Bytes(), step*step*4)
	}
	f.Fuzz(func(t *testing.T, in []byte, step uint8) {
		h2Wired(t, server.Config{}, func(s *h2Site) {
			s.mount("/std", h2Converse)
			c := s.frames()
			c.flush()
			go func() {
				for piece := range slices.Chunk(in, int(step)+1) {
					_, _ = c.conn.Write(piece) // the server may have closed
					time.Sleep(time.Millisecond)
				}
				_ = c.conn.CloseWrite()
			}()
			var err error
			for err == nil {
				_, err = c.ReadFrame()
			}
			s.wantErr(err, io.EOF)
			s.Eventually("it is gone", func() bool { return s.plain.Connections() == 0 && budget.Used() == 0 })
			s.frames().wantAlive()
			if strings.Contains(s.Logged(), "panic") {
				s.Error("something panicked")
			}
		})
	})
}
