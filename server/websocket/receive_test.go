package websocket_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/gobwas/ws"

	"github.com/rota/rota/backpressure"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/server"
	"github.com/rota/rota/server/websocket"
)

func TestEachFormOfLengthIsEchoed(t *testing.T) {
	for name, secure := range map[string]bool{"plain": false, "TLS": true} {
		t.Run(name, func(t *testing.T) {
			setup{secure: secure}.each(t, func(s *site) {
				c := s.open()
				for _, size := range []int{0, 125, 126, 65_535, 65_536} {
					c.roundTrip(strings.Repeat("abcdefg", size)[:size])
					binary := strings.Repeat("\xff\x00\x80", size)[:size]
					c.send(frame(ws.OpBinary, binary))
					c.want(ws.OpBinary, binary)
				}
				c.send(frame(ws.OpClose, closeBody(1000, "")))
				c.wantClose(1000)
				c.Close()
				s.wantReason(nil)
			})
		})
	}
}

func TestFragmentsMaySplitACharacterAndHaveAPingBetween(t *testing.T) {
	setup{}.each(t, func(s *site) {
		c, longest := s.open(), strings.Repeat("\xff", 125)
		c.send(fragment(ws.OpText, false, "1 \xe2") + frame(ws.OpPing, longest))
		c.want(ws.OpPong, longest)
		c.send(fragment(ws.OpContinuation, false, "") + frame(ws.OpPong, "unasked") + fragment(ws.OpContinuation, false, "\x82") + frame(ws.OpContinuation, "\xac"))
		c.want(ws.OpText, "1 €")
		c.send(fragment(ws.OpBinary, false, "\xff") + frame(ws.OpContinuation, ""))
		c.want(ws.OpBinary, "\xff")
	})
}

// headerOnly returns the start of a frame whose payload never comes.
func headerOnly(h ws.Header) string { return encode(ws.Frame{Header: h}) }

func TestEachViolationClosesWithItsCode(t *testing.T) {
	type violation struct {
		input string
		code  int
	}
	begun, half := fragment(ws.OpText, false, "a"), strings.Repeat("x", 100)
	violations := map[string]violation{
		"no mask":                    {encode(ws.NewTextFrame([]byte("a"))), 1002},
		"no mask, and no payload":    {headerOnly(ws.Header{Fin: true, OpCode: ws.OpText, Length: 199}), 1002},
		"a long ping":                {frame(ws.OpPing, strings.Repeat("x", 126)), 1002},
		"a fragmented ping":          {fragment(ws.OpPing, false, ""), 1002},
		"a stray continuation":       {frame(ws.OpContinuation, "a"), 1002},
		"a message inside another":   {begun + text("b"), 1002},
		"a length with its top bit":  {"\x82\xff\x80\x00\x00\x00\x00\x00\x00\x00mask", 1002},
		"half a close code":          {frame(ws.OpClose, "\x03"), 1002},
		"text that is not UTF-8":     {text("\xff"), 1007},
		"a surrogate":                {text("\xed\xa0\x80"), 1007},
		"an unfinished character":    {begun + frame(ws.OpContinuation, "\xe2\x82"), 1007},
		"a reason that is not UTF-8": {frame(ws.OpClose, closeBody(1000, "\xff")), 1007},
		"a large message":            {text(half + half + "x"), 1009},
		"a claim of a huge message":  {headerOnly(ws.Header{Fin: true, OpCode: ws.OpBinary, Masked: true, Length: 1<<63 - 1}), 1009},
		"large fragments":            {begun + fragment(ws.OpContinuation, false, half) + fragment(ws.OpContinuation, false, half), 1009},
	}
	for _, bit := range []byte{1, 2, 4} {
		violations[fmt.Sprint("reserved bit ", bit)] = violation{headerOnly(ws.Header{Fin: true, Rsv: bit, OpCode: ws.OpText, Masked: true}), 1002}
	}
	for _, op := range []ws.OpCode{3, 7, 11, 15} {
		violations[fmt.Sprint("opcode ", op)] = violation{frame(op, ""), 1002}
	}
	for _, code := range []int{0, 999, 1004, 1005, 1006, 1015, 2999, 5000} {
		violations[fmt.Sprint("close code ", code)] = violation{frame(ws.OpClose, closeBody(code, "")), 1002}
	}
	setup{handler: handler{MaxMessage: 200}}.each(t, func(s *site) {
		for name, v := range violations {
			s.Log(name)
			c := s.open()
			c.send(text("before") + v.input + text("after"))
			c.want(ws.OpText, "before")
			c.wantClose(v.code)
			c.Close()
			s.wantReasonCode(v.code)
		}
	})
}

func TestMessageAtTheLimitPassesAndPingsAreNotBoundByIt(t *testing.T) {
	setup{handler: handler{MaxMessage: 4}}.each(t, func(s *site) {
		c := s.open()
		c.roundTrip("1234")
		c.send(fragment(ws.OpText, false, "12") + frame(ws.OpPing, "123456") + frame(ws.OpContinuation, "34"))
		c.want(ws.OpPong, "123456")
		c.want(ws.OpText, "1234")
	})
}

func TestUnfinishedMessageCountsAgainstTheMemoryBudget(t *testing.T) {
	setup{}.virtual(t, func(s *site) {
		s.Must(backpressure.SetMemoryBudget(1 << 20))
		defer func() { s.Must(backpressure.SetMemoryBudget(0)) }()
		piece := strings.Repeat("x", 8<<10)
		// The write fails if the abort comes first.
		_, _ = io.WriteString(s.open(), fragment(ws.OpText, false, "")+strings.Repeat(fragment(ws.OpContinuation, false, piece), 200))
		s.wantReason(backpressure.ErrMemoryBudget)
		s.open().roundTrip("others are served")
		used, _ := backpressure.MemoryUse()
		equal(s, "bytes still counted", used, 0)
	})
}

func TestMessageToAHandlerThatTakesNoneClosesWith1003(t *testing.T) {
	setup{handler: handler{Open: func(*conn) error { return nil }}}.each(t, func(s *site) {
		c := s.open()
		c.send(text("unwanted"))
		c.wantClose(1003)
	})
}

func TestSendRefusesBadTextAndTheConnectionGoesOn(t *testing.T) {
	open := func(c *conn) error { return say(c, fmt.Sprint(errors.Is(say(c, "\xff"), server.ErrBadFrame))) }
	setup{handler: handler{Open: open}}.each(t, func(s *site) { s.open().want(ws.OpText, "true") })
}

func TestQuietClientIsPingedAndDroppedOnceItStopsAnswering(t *testing.T) {
	for name, c := range map[string]struct {
		handler
		interval time.Duration
		pings    int
	}{
		"the defaults":       {handler{}, 30 * time.Second, 1},
		"only the interval":  {handler{PingInterval: 5 * time.Second}, 5 * time.Second, 1},
		"only the timeout":   {handler{IdleTimeout: 8 * time.Second}, 4 * time.Second, 1},
		"a timeout to round": {handler{PingInterval: 4 * time.Second, IdleTimeout: 9 * time.Second}, 4 * time.Second, 2},
	} {
		t.Run(name, func(t *testing.T) {
			setup{handler: c.handler}.virtual(t, func(s *site) {
				client := s.open()
				for i := range 3 + c.pings {
					if s.wantTakes(c.interval, func() { client.want(ws.OpPing, "") }); i < 3 {
						client.send(frame(ws.OpPong, ""))
					}
				}
				s.wantTakes(c.interval, func() {
					client.wantClose(1001)
					s.wantReason(reactor.ErrReadTimeout)
				})
			})
		})
	}
}

func TestSlowFrameIsNotIdleThoughItsSenderCannotPong(t *testing.T) {
	setup{}.virtual(t, func(s *site) {
		c, slow := s.open(), text("slow")
		for i := range len(slow) {
			c.want(ws.OpPing, "")
			c.send(slow[i : i+1])
		}
		c.want(ws.OpText, "slow")
	})
}

func TestMessagesWaitForAHandlerThatAwaitsPastTheIdleTimeout(t *testing.T) {
	slow := func(c *conn, m websocket.Message) error {
		return errors.Join(c.Task().Sleep(5*time.Minute), echo(c, m))
	}
	setup{handler: handler{Message: slow}}.virtual(t, func(s *site) {
		c := s.open()
		c.send(text("first") + text("second"))
		c.want(ws.OpText, "first")
		c.want(ws.OpText, "second")
	})
}

func TestClientThatNeverReadsIsNoLongerRead(t *testing.T) {
	for name, op := range map[string]ws.OpCode{"messages": ws.OpBinary, "pings": ws.OpPing} {
		t.Run(name, func(t *testing.T) {
			setup{config: server.Config{WriteTimeout: 20 * time.Second}}.virtual(t, func(s *site) {
				c := s.open()
				s.Must(c.SetWriteDeadline(time.Now().Add(10 * time.Second)))
				sent, err := c.Write([]byte(strings.Repeat(frame(op, strings.Repeat("x", 125)), 16_000)))
				if !errors.Is(err, os.ErrDeadlineExceeded) || sent > 1<<20 {
					s.Fatalf("the server took %d bytes: %v", sent, err)
				}
				other := s.open()
				other.roundTrip("others are served")
				other.Close()
				s.wantReason(io.ErrUnexpectedEOF)
				s.wantReason(reactor.ErrWriteTimeout)
			})
		})
	}
}

func TestPushingTaskIsToldToWaitAndLosesNothing(t *testing.T) {
	const messages = 100
	numbered := func(i int) string { return fmt.Sprintf("%4096d", i) }
	push := func(c *conn, task *scheduler.Task) (err error) {
		waits := 0
		for i := 0; i < messages && err == nil; i++ {
			var more bool
			if more, err = c.Send(websocket.Message{Data: []byte(numbered(i))}); err == nil && !more {
				waits++
				err = c.WaitDrain(task)
			}
		}
		return errors.Join(err, say(c, fmt.Sprint("waited: ", waits > 0)))
	}
	open := func(c *conn) error {
		scheduler.Go(context.Background(), c.Task().Loop(), func(task *scheduler.Task) (struct{}, error) { return struct{}{}, push(c, task) })
		return nil
	}
	setup{handler: handler{Open: open}}.each(t, func(s *site) {
		c := s.open()
		for i := range messages {
			c.want(ws.OpText, numbered(i))
		}
		c.want(ws.OpText, "waited: true")
	})
}

func TestPublishedMessagesAreTextOrBinaryAsConfigured(t *testing.T) {
	topics, err := server.NewTopics(server.TopicsConfig{})
	if err != nil {
		t.Fatal(err)
	}
	open := func(c *conn) error {
		err := c.Subscribe(topics, c.RemoteAddr().String())
		first := topics.Publish(c.RemoteAddr().String(), []byte("\xff"))
		second := topics.Publish(c.RemoteAddr().String(), []byte("a"))
		return errors.Join(err, first, second)
	}
	setup{handler: handler{Open: open}}.each(t, func(s *site) {
		s.open().want(ws.OpText, "a")
		s.AwaitLog("must be valid UTF-8")
	})
	setup{handler: handler{Open: open, BinaryTopics: true}}.each(t, func(s *site) {
		c := s.open()
		c.want(ws.OpBinary, "\xff")
		c.want(ws.OpBinary, "a")
	})
}
