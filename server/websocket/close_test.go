package websocket_test

import (
	"errors"
	"fmt"
	"io"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gobwas/ws"

	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/server/websocket"
)

var errBroken = errors.New("broken on purpose")

// obey does what a message says, and echoes any other.
func obey(c *conn, m websocket.Message) error {
	switch verb, rest, _ := strings.Cut(string(m.Data), " "); verb {
	case "close":
		digits, reason, _ := strings.Cut(rest, " ")
		code, err := strconv.Atoi(digits)
		err = errors.Join(err, say(c, "last"))
		c.Close(code, reason)
		c.Close(4999, "a second call")
		return errors.Join(err, say(c, "too late"))
	case "sleep":
		d, err := time.ParseDuration(rest)
		if err = errors.Join(err, say(c, "asleep"), c.Task().Sleep(d)); err != nil {
			return err
		}
		return say(c, "awake")
	case "fail":
		return errBroken
	case "fail-elsewhere":
		return fmt.Errorf("another connection: %w", reactor.ErrClosed)
	case "refuse":
		return errors.Join(errBroken, &websocket.CloseError{Code: 4001, Reason: "refused"})
	case "panic":
		panic(errBroken)
	case "exit":
		runtime.Goexit()
	}
	return echo(c, m)
}

var obedient = setup{handler: handler{Message: obey}}

func TestClientsCloseIsAnsweredWithItsCodeAfterEarlierReplies(t *testing.T) {
	setup{}.each(t, func(s *site) {
		for _, code := range []int{0, 1000, 1001, 1003, 1011, 3000, 4999} {
			c, body := s.open(), closeBody(code, "done")
			if code == 0 {
				body = ""
			}
			c.send(text("before") + fragment(ws.OpText, false, "unfinished") + frame(ws.OpClose, body) + frame(ws.OpPing, ""))
			c.want(ws.OpText, "before")
			c.wantClose(code)
			if c.Close(); code <= 1001 {
				s.wantReason(nil)
			} else {
				s.wantReasonCode(code)
			}
		}
	})
}

func TestServersCloseIsTheLastThingSentAndNoMessageFollows(t *testing.T) {
	obedient.each(t, func(s *site) {
		for _, want := range []struct {
			order  string
			code   int
			reason string
		}{
			{"1000 bye", 1000, "bye"},
			{"4000 " + strings.Repeat("é", 100), 4000, strings.Repeat("é", 61)},
			{"1005 not for the wire", 1011, ""},
		} {
			c := s.open()
			c.send(text("close "+want.order) + text("panic"))
			c.want(ws.OpText, "last")
			equal(s, "the reason", c.answerClose(want.code), want.reason)
			equal(s, "a normal end", rig.Receive(s, s.reasons) == nil, want.code == 1000)
		}
		equal(s, "the log", s.Logged(), "")
	})
}

func TestUnansweredCloseIsGivenUpAndIsNoIdleTimeout(t *testing.T) {
	setup{handler: handler{Message: obey, IdleTimeout: time.Second}}.virtual(t, func(s *site) {
		c := s.open()
		c.send(text("close 1000"))
		c.want(ws.OpText, "last")
		c.wantClose(1000)
		s.wantTakes(2*time.Second, func() { s.wantReason(nil) })
	})
}

func TestHangUpIsReportedToClose(t *testing.T) {
	obedient.each(t, func(s *site) {
		for _, last := range []string{"", text("cut")[:7], fragment(ws.OpText, false, "cut")} {
			c := s.open()
			c.send(last)
			c.Close()
			s.wantReason(io.ErrUnexpectedEOF)
		}
		c := s.open()
		c.send(text("sleep 1h"))
		c.want(ws.OpText, "asleep")
		s.Reset(c.socket)
		s.wantReason(syscall.ECONNRESET)
		equal(s, "the log", s.Logged(), "")
	})
}

func TestHandlersErrorClosesAndIsGivenToClose(t *testing.T) {
	obedient.each(t, func(s *site) {
		for order, code := range map[string]int{"fail": 1011, "refuse": 4001} {
			c := s.open()
			c.send(text(order))
			equal(s, "the error was shown", strings.Contains(c.answerClose(code), errBroken.Error()), false)
			s.wantReason(errBroken)
		}
		equal(s, "the log", s.Logged(), "")
	})
	setup{handler: handler{Open: func(*conn) error { return errBroken }}}.each(t, func(s *site) {
		s.open().answerClose(1011)
		s.wantReason(errBroken)
	})
}

func TestWithoutCloseOnlyUnexpectedErrorsAreLogged(t *testing.T) {
	setup{handler: handler{Message: obey}, silent: true}.each(t, func(s *site) {
		for order, code := range map[string]int{"refuse": 4001, "fail": 1011, "fail-elsewhere": 1011} {
			c := s.open()
			c.send(text(order))
			c.answerClose(code)
		}
		s.AwaitLog(errBroken.Error())
		equal(s, "errors logged", strings.Count(s.Logged(), "level=ERROR"), 2)
	})
}

func TestCrashCostsOneConnectionAndIsLoggedWithItsStack(t *testing.T) {
	obedient.each(t, func(s *site) {
		bystander := s.open()
		for _, order := range []string{"panic", "exit"} {
			c := s.open()
			c.send(text(order))
			c.answerClose(1011)
			equal(s, "Close got a reason", rig.Receive(s, s.reasons) != nil, true)
		}
		s.AwaitLog("websocket_test.obey")
		bystander.roundTrip("unharmed")
	})
}

func TestGracefulStopSends1001(t *testing.T) {
	for name, secure := range map[string]bool{"plain": false, "TLS": true} {
		t.Run(name, func(t *testing.T) {
			setup{secure: secure}.each(t, func(s *site) {
				c := s.open()
				s.drain()
				c.answerGoingAway()
				s.wantReason(nil)
				s.Must(s.wait())
			})
		})
	}
}

func TestGracefulStopLetsAHandlerReplyButNotForEver(t *testing.T) {
	obedient.virtual(t, func(s *site) {
		brief, endless := s.open(), s.open()
		brief.send(text("sleep 1s"))
		endless.send(text("sleep 1h"))
		brief.want(ws.OpText, "asleep")
		endless.want(ws.OpText, "asleep")
		s.drain()
		s.wantTakes(5*time.Second, func() {
			brief.want(ws.OpText, "awake")
			brief.answerGoingAway()
			endless.answerGoingAway()
		})
		s.wantReason(nil)
		s.wantReason(nil)
	})
}

func TestUpgradeDuringAStopIsFollowedBy1001(t *testing.T) {
	setup{}.virtual(t, func(s *site) {
		c := s.dial()
		c.send(request()[:10])
		time.Sleep(time.Second)
		s.drain()
		time.Sleep(time.Second)
		c.ask(request()[10:], 101)
		c.answerGoingAway()
		s.wantReason(nil)
	})
}
