package server_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/http2"

	"github.com/rota/rota/internal/loop/budget"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/server"
)

func h2Endless(w *server.Response, _ *server.Request) (err error) {
	for err == nil {
		_, err = w.WriteString(httpPayload()[:20_000])
	}
	return err
}

func h2Count(w *server.Response, r *server.Request) error {
	n, err := io.Copy(io.Discard, r.Body())
	if err != nil {
		return err
	}
	return w.Text(200, fmt.Sprint(n))
}

func TestHTTP2ConnectionCarries250StreamsAtOnce(t *testing.T) {
	h2Wired(t, server.Config{}, func(s *h2Site) {
		s.handle("/", func(w *server.Response, r *server.Request) error { return errors.Join(w.Flush(), h2Sleeper(w, r)) })
		c := s.frames()
		for range 250 {
			c.begin("GET", "/")
			s.equal("status", h2Await[*http2.MetaHeadersFrame](c).PseudoValue("status"), "200")
		}
	})
}

func TestHTTP2HandlerThatDoesNotReadClosesOnlyItsOwnWindow(t *testing.T) {
	h2Wired(t, server.Config{HTTP2: server.HTTP2Config{StreamWindow: 100_000}}, func(s *h2Site) {
		s.handle("/sleep", h2Sleeper)
		s.handle("/count", h2Count)
		c := s.frames()
		s.equal("the setting", c.settings[http2.SettingInitialWindowSize], uint32(100_000))
		var deaf uint32
		for range 50 {
			deaf = c.begin("POST", "/sleep")
			c.sendData(deaf, 100_000)
		}
		heard := c.begin("POST", "/count")
		c.sendData(heard, 100_000)
		s.equal("the stream whose window opens", h2Await[*http2.WindowUpdateFrame](c).StreamID, heard)
		s.Must(c.WriteData(heard, true, []byte("x")))
		s.equal("reply", c.reply(heard), "200 100001")
		c.sendData(deaf, 1)
		s.equal("a byte too many", c.reply(deaf), "FLOW_CONTROL_ERROR")
	})
}

// uploadInRounds sends what the window allows once in each round trip, and returns how many it took, and the largest.
func (c *h2Wire) uploadInRounds(path string, size int, roundTrip time.Duration) (rounds, largest int) {
	id, window := c.begin("POST", path), int(c.settings[http2.SettingInitialWindowSize])
	for left := size; left > 0; rounds++ {
		n := min(window, left)
		c.sendData(id, n)
		left, window, largest = left-n, window-n, max(largest, n)
		c.flush()
		time.Sleep(roundTrip)
		c.site.Must(c.WritePing(false, [8]byte{}))
		for synced := false; !synced; {
			switch f := c.next().(type) {
			case *http2.WindowUpdateFrame:
				window += int(f.Increment)
			case *http2.PingFrame:
				synced = f.IsAck()
				if !synced {
					c.site.Must(c.WritePing(true, f.Data))
				}
			}
		}
	}
	c.site.Must(c.WriteData(id, true, nil))
	c.site.equal("reply", c.reply(id), fmt.Sprint("200 ", size))
	return rounds, largest
}

func TestHTTP2WindowGrowsWithTheLinkWithinTheBudget(t *testing.T) {
	const roundTrip, size = 50 * time.Millisecond, 10 << 20
	for _, c := range []struct {
		name, path            string
		budget                int64
		mostRounds, mostAhead int
	}{
		{"a quick handler", "/count", 1 << 30, 4, size},
		{"a slow handler", "/slow", 1 << 30, 1000, 1 << 20},
		{"a small budget", "/count", 16 << 20, 16, 2 << 20},
	} {
		t.Run(c.name, func(t *testing.T) {
			useBudget(t, c.budget)
			h2Wired(t, server.Config{}, func(s *h2Site) {
				s.handle("/count", h2Count)
				s.mount("/slow", func(w http.ResponseWriter, r *http.Request) {
					total := int64(0)
					for n := int64(1); n > 0; total += n {
						n, _ = io.CopyN(io.Discard, r.Body, 16<<10)
						time.Sleep(40 * time.Millisecond)
					}
					fmt.Fprint(w, total)
				})
				wire := s.frames()
				time.Sleep(roundTrip) // its acknowledgement of the settings has not left
				if rounds, ahead := wire.uploadInRounds(c.path, size, roundTrip); rounds > c.mostRounds || ahead > c.mostAhead {
					s.Errorf("it took %d round trips, of up to %d bytes", rounds, ahead)
				}
			})
		})
	}
}

func TestHTTP2WindowGrowsOnceTheLinkHasBecomeLonger(t *testing.T) {
	useBudget(t, 1<<30)
	h2Wired(t, server.Config{}, func(s *h2Site) {
		s.handle("/count", h2Count)
		c := s.frames()
		c.wantAlive()
		time.Sleep(time.Minute)
		if rounds, _ := c.uploadInRounds("/count", 10<<20, 50*time.Millisecond); rounds > 6 {
			s.Errorf("it took %d round trips", rounds)
		}
	})
}

func TestHTTP2StreamsShareTheLinkAndASmallReplyGoesFirst(t *testing.T) {
	h2Wired(t, server.Config{}, func(s *h2Site) {
		s.handle("/endless", h2Endless)
		s.handle("/small", func(w *server.Response, _ *server.Request) error { return w.Text(200, httpPayload()[:5000]) })
		c, got := s.frames(h2Window(1<<30)), map[uint32]int{}
		for range 50 {
			c.begin("GET", "/endless")
		}
		read := func() *http2.DataFrame {
			f := h2Await[*http2.DataFrame](c)
			got[f.StreamID] += len(f.Data())
			s.Must(c.WriteWindowUpdate(0, f.Length))
			return f
		}
		for range 50 * 20 {
			read()
		}
		for id, n := range got {
			if len(got) != 50 || n < 12<<14 || n > 26<<14 {
				s.Fatalf("of %d streams, %d got %d bytes", len(got), id, n)
			}
		}
		small, behind := c.begin("GET", "/small"), 0
		for f := read(); f.StreamID != small || !f.StreamEnded(); f = read() {
			behind += len(f.Data())
		}
		if behind > 128<<10 {
			s.Errorf("the small reply waited for %d bytes", behind)
		}
	})
}

func TestHTTP2StreamThatWaitsForItsSiblingsHasNotStalled(t *testing.T) {
	useBudget(t, 1<<20)
	h2Wired(t, server.Config{WriteTimeout: 10 * time.Second, BodyTimeout: 10 * time.Second}, func(s *h2Site) {
		s.handle("/large", func(w *server.Response, _ *server.Request) error { return w.Text(200, httpPayload()[:100_000]) })
		s.handle("/count", h2Count)
		c, evictions := s.frames(h2Window(1<<30)), budget.Evictions()
		for range 40 {
			c.begin("GET", "/large")
		}
		for ended := 0; ended < 40; { // each stream's turn comes once in 40 s
			switch f := c.next().(type) {
			case *http2.DataFrame:
				time.Sleep(time.Duration(f.Length) * time.Second >> 14)
				s.Must(c.WriteWindowUpdate(0, max(f.Length, 1)))
				if f.StreamEnded() {
					ended++
				}
			case *http2.RSTStreamFrame:
				s.Fatalf("stream %d was reset", f.StreamID)
			}
		}
		second, first := c.begin("POST", "/count", "content-length=1"), c.begin("POST", "/count")
		for range 40 {
			c.sendData(first, 1000)
			c.flush()
			time.Sleep(time.Second)
		}
		s.Must(c.WriteData(second, true, []byte("x")))
		s.equal("the upload that came second", c.reply(second), "200 1")
		s.equal("evictions", budget.Evictions(), evictions)
	})
}

func TestHTTP2StreamThatIsNotReadTimesOutBesideOneThatIs(t *testing.T) {
	h2Wired(t, server.Config{WriteTimeout: 10 * time.Second}, func(s *h2Site) {
		s.handle("/endless", h2Endless)
		c, began := s.frames(), time.Now()
		unread, read := c.begin("GET", "/endless"), c.begin("GET", "/endless")
		s.Must(c.WriteWindowUpdate(0, 1<<30))
		for {
			switch f := c.next().(type) {
			case *http2.DataFrame:
				if f.StreamID == read {
					time.Sleep(10 * time.Millisecond)
					s.Must(c.WriteWindowUpdate(read, f.Length))
				}
			case *http2.RSTStreamFrame:
				s.equal("the stream that was reset", f.StreamID, unread)
				(&tcpServer{Rig: s.Rig}).expectAbout(began, 10*time.Second)
				return
			}
		}
	})
}

func TestSparseHTTP2UploadIsServed(t *testing.T) {
	h2Wired(t, server.Config{}, func(s *h2Site) {
		s.handle("/loop", h2Count)
		s.mount("/std", func(w http.ResponseWriter, r *http.Request) {
			n, _ := io.Copy(io.Discard, r.Body)
			fmt.Fprint(w, n)
		})
		for _, path := range []string{"/loop", "/std"} {
			for contentType, pause := range map[string]time.Duration{"text/plain": 5 * time.Second, "application/grpc+proto": time.Hour} {
				c := s.frames()
				id := c.begin("POST", path, "content-type="+contentType)
				for range 40 {
					c.sendData(id, 50)
					c.flush()
					time.Sleep(pause)
				}
				s.Must(c.WriteData(id, true, nil))
				s.equal(path+" as "+contentType, c.reply(id), "200 2000")
				c.conn.Close()
			}
		}
	})
}

func TestHTTP2UploadThatWasAnsweredEarlyIsStoppedWithoutError(t *testing.T) {
	h2Wired(t, server.Config{}, func(s *h2Site) {
		c := s.frames()
		for _, length := range []string{"10", "10000000"} {
			began, id := time.Now(), c.begin("POST", "/hello", "content-length="+length)
			s.equal("reply", c.reply(id), "200 hello")
			s.equal("what follows", c.reply(id), "NO_ERROR")
			(&tcpServer{Rig: s.Rig}).expectAbout(began, time.Second)
			c.sendData(id, 10) // which crossed the reset
			c.wantAlive()
		}
	})
}

func TestHTTP2UploadThatEndsShortAfterItsAnswerIsNotResetNorTakenForWhole(t *testing.T) {
	h2Wired(t, server.Config{}, func(s *h2Site) {
		read := make(chan error, 1)
		s.handle("/", func(w *server.Response, r *server.Request) error {
			err := w.Flush()
			_, readErr := io.ReadAll(r.Body())
			read <- readErr
			return err
		})
		c := s.frames()
		id := c.beginWith(false, ":method=HEAD", ":scheme=http", ":authority=test", ":path=/", "content-length=10")
		s.equal("the reply ends", h2Await[*http2.MetaHeadersFrame](c).StreamEnded(), true)
		s.Must(c.WriteData(id, true, []byte("a")))
		s.Must(c.WritePing(false, [8]byte{}))
		s.equal("the next frame", c.next().Header().Type, http2.FramePing)
		if <-read == nil {
			s.Error("the handler took the body for whole")
		}
	})
}

func TestHTTP2UploadThatEndsShortAtItsRefusalGetsAllOfThat(t *testing.T) {
	h2Wired(t, server.Config{}, func(s *h2Site) {
		s.handle("/whole", func(w *server.Response, r *server.Request) error {
			return errors.Join(w.Text(403, "refused"), r.Task().Sleep(time.Second))
		})
		s.mount("/flushed", func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusForbidden)
			w.(http.Flusher).Flush()
			time.Sleep(time.Second)
			fmt.Fprint(w, "refused")
		})
		for _, path := range []string{"/whole", "/flushed"} {
			c := s.frames()
			id := c.begin("POST", path, "content-length=10")
			s.equal("status", h2Await[*http2.MetaHeadersFrame](c).PseudoValue("status"), "403")
			s.Must(c.WriteData(id, true, []byte("a")))
			s.equal("the rest of "+path, c.reply(id), "refused")
		}
	})
}

func TestPingsDoNotSaveAnHTTP2StreamWhoseConnectionWindowStaysShut(t *testing.T) {
	h2Wired(t, server.Config{WriteTimeout: 4 * time.Second}, func(s *h2Site) {
		ended := make(chan error, 1)
		s.handle("/", func(w *server.Response, r *server.Request) error {
			ended <- h2Endless(w, r)
			return nil
		})
		c := s.frames(h2Window(1 << 30))
		c.begin("GET", "/")
		for range 8 {
			c.sync()
			time.Sleep(time.Second)
		}
		s.equal("failed handlers", len(ended), 1)
	})
}

func TestWholeHTTP2ReplyDoesNotWaitForItsHandler(t *testing.T) {
	h2Wired(t, server.Config{}, func(s *h2Site) {
		ended := make(chan error, 1)
		s.handle("/", func(w *server.Response, r *server.Request) error {
			ended <- errors.Join(w.Text(202, "accepted"), r.Task().Sleep(time.Minute))
			return nil
		})
		c, began := s.frames(), time.Now()
		s.equal("reply", c.reply(c.begin("GET", "/")), "202 accepted")
		(&tcpServer{Rig: s.Rig}).expectAbout(began, 0)
		c.conn.Close()
		s.Must(<-ended)
	})
}

func TestWholeHTTP2ReplyEndsWithItsRequestAndNotItsHandler(t *testing.T) {
	h2Each(t, server.Config{CleartextHTTP2: true}, func(s *h2Site) {
		replies, read := []string{"", "accepted", httpPayload()[:40_000]}, make(chan string, 1)
		var gates []*httpGate
		for i, reply := range replies {
			gate := s.gate()
			gates = append(gates, gate)
			s.handle(fmt.Sprint("/", i), func(w *server.Response, r *server.Request) error {
				err := errors.Join(w.Text(202, reply), gate.wait(r))
				body, readErr := r.ReadBody()
				read <- fmt.Sprint(string(body), " ", errors.Join(err, readErr))
				return nil
			})
		}
		for i, reply := range replies {
			gate, path := gates[i], fmt.Sprint("/", i)
			c := s.frames()
			s.Must(c.conn.SetReadDeadline(time.Now().Add(rig.Patience)))
			id := c.begin("POST", path, "content-length=4")
			c.flush()
			gate.awaitHandler()
			s.Must(c.WriteData(id, true, []byte("late")))
			s.equal("reply", c.reply(id), strings.TrimSpace("202 "+reply))
			gate.open()
			s.equal("what the handler read afterwards", rig.Receive(s, read), "late <nil>")
		}
	})
}

func TestHTTP2RequestIsCheckedAsOnHTTP1(t *testing.T) {
	h2Wired(t, server.Config{}, func(s *h2Site) {
		s.handle("/show", func(w *server.Response, r *server.Request) error {
			return w.Text(200, fmt.Sprint(r.Host(), "|", r.Header("Cookie"), "|", r.Header("x")))
		})
		c := s.frames()
		for fields, want := range map[string]string{
			`:path=/show|:authority=a.example/"<b> c`:              "400 malformed host",
			`:path=/show|:authority=user@a.example`:                "400 malformed host",
			`:path=/show|:authority=a|host=b`:                      "400 the Host field differs from :authority",
			`:path=/a b|:authority=a`:                              "400 malformed request target",
			":path=/a\r\nb|:authority=a":                           "400 malformed request target",
			`:path=http://b/show|:authority=a`:                     "400 malformed request target",
			`:path=/%zz|:authority=a`:                              "400 malformed percent-escape in the path",
			`:path=/show|:authority=a|expect=more`:                 "417 unsupported expectation",
			":path=/show|:authority=a|x=a\r\nb":                    "PROTOCOL_ERROR",
			`:path=/show|:authority=a|content-length=1`:            "PROTOCOL_ERROR",
			`:path=/show?%zz|host=a:1|cookie=a=1|x= y |cookie=b=2`: "200 a:1|a=1; b=2|y",
		} {
			s.equal(fields, c.reply(c.beginWith(true, strings.Split(":method=GET|:scheme=http|"+fields, "|")...)), want)
		}
		short := c.begin("POST", "/echo", "content-length=5")
		s.Must(c.WriteData(short, true, []byte("four")))
		s.equal("a body that ends early", c.reply(short), "PROTOCOL_ERROR")
	})
}

func TestStopEndsHTTP2AsSoonAsThePINGIsAnswered(t *testing.T) {
	h2Wired(t, server.Config{}, func(s *h2Site) {
		c, began := s.frames(), time.Now()
		c.wantAlive()
		s.drain()
		s.equal("the first GOAWAY", h2Await[*http2.GoAwayFrame](c).LastStreamID, uint32(1<<31-1))
		ping := h2Await[*http2.PingFrame](c).Data
		crossed := c.begin("POST", "/echo")
		s.Must(c.WritePing(true, ping))
		s.equal("the second", h2Await[*http2.GoAwayFrame](c).LastStreamID, crossed)
		s.equal("a request after it", c.reply(c.begin("GET", "/hello")), "REFUSED_STREAM")
		s.Must(c.WriteData(crossed, true, []byte("whole")))
		s.equal("the request that crossed", c.reply(crossed), "200 whole")
		_, err := c.ReadFrame()
		s.wantErr(err, io.EOF)
		c.conn.Close()
		s.Must(s.wait())
		(&tcpServer{Rig: s.Rig}).expectAbout(began, 0)
	})
}

func TestIdleHTTP2ConnectionMakesWayWithAGOAWAY(t *testing.T) {
	h2Wired(t, server.Config{MaxConnections: 2}, func(s *h2Site) {
		s.handle("/sleep", h2Sleeper)
		busy, idle := s.frames(), s.frames()
		busy.begin("GET", "/sleep")
		busy.sync()
		idle.wantAlive()
		time.Sleep(time.Minute)
		s.frames().wantAlive()
		s.equal("its last stream", h2Await[*http2.GoAwayFrame](idle).LastStreamID, uint32(1))
		busy.wantAlive()
	})
}

func TestBadHTTP2SettingsAreNamed(t *testing.T) {
	for want, cfg := range map[string]server.HTTP2Config{
		"HTTP2.MaxStreams is -1":         {MaxStreams: -1},
		"an HTTP2 window is 1000":        {StreamWindow: 1000},
		"an HTTP2 window is 2000":        {MaxStreamWindow: 2000},
		"HTTP2.StreamWindow is 90000000": {StreamWindow: 90_000_000, MaxStreamWindow: 1 << 20},
	} {
		srv := server.New(server.Config{HTTP2: cfg})
		srv.HTTP("127.0.0.1:0", server.NewMux())
		if err := srv.Start(t.Context()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
