package websocket_test

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/gobwas/ws"

	"github.com/rota/rota/backpressure"
	"github.com/rota/rota/internal/loop/budget"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/server"
	"github.com/rota/rota/server/websocket"
)

// recorder is a handler that obeys each message, and then notes it.
func recorder() (handler, chan string) {
	handled := make(chan string, 1024)
	return handler{Message: func(c *conn, m websocket.Message) error {
		err := obey(c, m)
		if c.Task().Err() == nil {
			handled <- string(m.Data)
		}
		return err
	}}, handled
}

func (s *site) wantHandled(handled chan string, want ...string) {
	s.Helper()
	var got []string
	for len(handled) > 0 {
		got = append(got, <-handled)
	}
	equal(s, "the messages handled", fmt.Sprint(got), fmt.Sprint(want))
}

// wantEnd expects that the server closes, with nothing more to say.
func (c *client) wantEnd() {
	c.site.Helper()
	rest, err := io.ReadAll(c.in)
	c.site.Must(err)
	equal(c.site, "what followed the Close frame", string(rest), "")
}

var answer = frame(ws.OpClose, closeBody(1001, ""))

func TestMessagesThatCrossTheCloseOfAStopAreHandled(t *testing.T) {
	for name, secure := range map[string]bool{"plain": false, "TLS": true} {
		t.Run(name, func(t *testing.T) {
			h, handled := recorder()
			setup{handler: h, secure: secure}.each(t, func(s *site) {
				c := s.open()
				c.send(fragment(ws.OpText, false, "be"))
				s.drain()
				c.wantGoingAway()
				c.send(frame(ws.OpContinuation, "gun") + frame(ws.OpPing, "") + text("crossed") + answer + text("too late"))
				c.wantEnd()
				c.Close()
				s.wantReason(nil)
				s.wantHandled(handled, "begun", "crossed")
				s.Must(s.wait())
				equal(s, "the log", s.Logged(), "")
			})
		})
	}
}

func TestStopWaitsForAllThatIsOnItsWayToTheHandler(t *testing.T) {
	slow := func(c *conn, m websocket.Message) error {
		d, err := time.ParseDuration(string(m.Data))
		return errors.Join(err, c.Task().Sleep(d), c.Task().Err())
	}
	for name, v := range map[string]struct {
		messages []string
		piece    int // bytes that the client sends in each second
	}{
		"a backlog":                 {strings.Fields(strings.Repeat("100ms ", 200)), 1 << 20},
		"a long call ahead":         {[]string{"12s", "0s"}, 1 << 20},
		"a last call of some time":  {[]string{"4s"}, 1 << 20},
		"a frame that comes slowly": {[]string{"0.0000s"}, 2},
		"a client that reads late":  {strings.Fields(strings.Repeat("0s ", 10)), len(text("0s"))},
	} {
		t.Run(name, func(t *testing.T) {
			handled := make(chan string, 1024)
			setup{handler: handler{Message: func(c *conn, m websocket.Message) error {
				err := slow(c, m)
				if err == nil {
					handled <- string(m.Data)
				}
				return err
			}}}.virtual(t, func(s *site) {
				c, input := s.open(), ""
				for _, m := range v.messages {
					input += text(m)
				}
				s.drain()
				time.Sleep(time.Millisecond)
				for ; len(input) > v.piece; input = input[v.piece:] {
					c.send(input[:v.piece])
					time.Sleep(time.Second / 2)
				}
				c.send(input)
				c.answerGoingAway()
				s.wantReason(nil)
				s.wantHandled(handled, v.messages...)
			})
		})
	}
}

func TestMessageThatWaitsForMemoryOutlastsAStopAndAHalfClose(t *testing.T) {
	large := strings.Repeat("x", 200<<10)
	for form, message := range map[string]string{"plain": text(large), "compressed": compressedText(large)} {
		for _, event := range []string{"stop", "half-close"} {
			t.Run(form+"/"+event, func(t *testing.T) {
				rig.Simulate(t, rig.Seed(t), rig.Choppy, func(r *rig.Rig) {
					sizes := make(chan int, 3)
					s := setup{handler: handler{Compression: true, Message: func(c *conn, m websocket.Message) error {
						sizes <- len(m.Data)
						return c.Task().Sleep(4 * time.Second) // the message keeps its permit meanwhile
					}}}.start(r)
					s.Must(backpressure.SetMemoryBudget(8 << 20))
					defer func() { s.Must(backpressure.SetMemoryBudget(0)) }()
					budget.AddShared(3 << 20)
					defer budget.AddShared(-3 << 20)
					ahead, c := s.openOffering(chromiumOffer), s.openOffering(chromiumOffer)
					ahead.send(compressedText(large))
					rig.Receive(s, sizes)
					sent := make(chan error, 1)
					go func() {
						_, err := io.WriteString(c, message+text("last"))
						if err == nil && event == "half-close" {
							err = c.socket.CloseWrite()
						}
						sent <- err
					}()
					time.Sleep(time.Second)
					equal(s, "the messages that did not wait", len(sizes), 0)
					if event == "stop" {
						s.drain()
					}
					time.Sleep(10 * time.Second)
					equal(s, "the messages handled", len(sizes), 2)
					equal(s, "the size", <-sizes, len(large))
					s.Must(rig.Receive(s, sent))
				})
			})
		}
	}
}

func TestStopWaitsForAClientThatHasMuchToReadBeforeTheClose(t *testing.T) {
	large := strings.Repeat("x", 1<<20)
	h, handled := recorder()
	h.Open = func(c *conn) error { return say(c, large) }
	setup{handler: h}.virtual(t, func(s *site) {
		c := s.open()
		s.drain()
		time.Sleep(10 * time.Second)
		c.send(text("crossed"))
		c.want(ws.OpText, large)
		c.answerGoingAway()
		s.wantReason(nil)
		s.wantHandled(handled, "crossed")
	})
}

func TestStopGivesUpOnAQuietClientAndReportsAMessageThatWasCutShort(t *testing.T) {
	for last, reason := range map[string]error{
		frame(ws.OpPing, ""): nil, text("cut")[:7]: reactor.ErrReadTimeout, fragment(ws.OpText, false, "cut"): reactor.ErrReadTimeout,
	} {
		setup{}.virtual(t, func(s *site) {
			c := s.open()
			s.drain()
			c.wantGoingAway()
			c.send(last)
			c.wantEnd()
			s.wantReason(reason)
			s.Must(s.wait())
		})
	}
}

func TestHandlerThatClosesOrFailsDuringAStopGetsNoFurtherMessage(t *testing.T) {
	for order, wantReason := range map[string]func(*site){
		"close 4000": func(s *site) { s.wantReasonCode(4000) },
		"refuse":     func(s *site) { s.wantReasonCode(4001) },
		"fail":       func(s *site) { s.wantReason(errBroken) },
	} {
		h, handled := recorder()
		setup{handler: h}.virtual(t, func(s *site) {
			c := s.open()
			s.drain()
			c.wantGoingAway()
			c.send(text(order) + text("unwanted") + answer)
			c.wantEnd()
			c.Close()
			wantReason(s)
			s.wantHandled(handled, order)
		})
	}
}

func TestNothingIsSentAfterTheCloseOfAStop(t *testing.T) {
	topics, err := server.NewTopics(server.TopicsConfig{})
	if err != nil {
		t.Fatal(err)
	}
	results := make(chan error, 3)
	setup{handler: handler{
		Open: func(c *conn) error { return c.Subscribe(topics, "news") },
		Message: func(c *conn, m websocket.Message) error {
			results <- echo(c, m)
			results <- c.WaitDrain(c.Task())
			results <- c.Subscribe(topics, "news")
			return errors.Join(topics.Publish("news", m.Data), c.Task().Sleep(time.Second))
		},
	}}.virtual(t, func(s *site) {
		c := s.open()
		s.drain()
		c.wantGoingAway()
		c.send(text("crossed") + answer)
		c.wantEnd()
		for range cap(results) {
			equal(s, "the error", rig.Receive(s, results), reactor.ErrClosed)
		}
	})
}
