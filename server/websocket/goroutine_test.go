package websocket_test

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/gobwas/ws"

	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/server"
	"github.com/rota/rota/server/websocket"
)

// keeping echoes, and hands each connection to the test.
func keeping(t *testing.T) (setup, *server.Topics, chan *conn) {
	topics, err := server.NewTopics(server.TopicsConfig{})
	if err != nil {
		t.Fatal(err)
	}
	kept := make(chan *conn, 16)
	return setup{handler: handler{Message: echo, Open: func(c *conn) error {
		kept <- c
		return c.Subscribe(topics, "news")
	}}}, topics, kept
}

func TestMessagesFromGoroutinesTheLoopAndATopicArriveWholeAndInOrder(t *testing.T) {
	const each = 200
	u, topics, kept := keeping(t)
	u.each(t, func(s *site) {
		client := s.open()
		c := rig.Receive(s, kept)
		client.roundTrip("subscribed")
		senders := map[string]func(string) error{
			"a":     func(m string) error { return say(c, m) },
			"b":     func(m string) error { return say(c, m) },
			"topic": func(m string) error { return topics.Publish("news", []byte(m)) },
			"echo":  func(m string) error { _, err := client.Write([]byte(text(m))); return err },
		}
		message := func(sender string, i int) string { return fmt.Sprint(sender, " ", i, strings.Repeat(".", i)) }
		var running sync.WaitGroup
		defer running.Wait()
		for name, send := range senders {
			running.Go(func() {
				for i := range each {
					if err := send(message(name, i)); err != nil {
						s.Error(err)
					}
				}
			})
		}
		next := map[string]int{}
		for range each * len(senders) {
			f, err := ws.ReadFrame(client.in) //nolint:staticcheck // the peer is the test's own
			s.Must(err)
			name, _, _ := strings.Cut(string(f.Payload), " ")
			equal(s, "the message", string(f.Payload), message(name, next[name]))
			next[name]++
		}
	})
}

func TestCloseFromAnotherGoroutineFollowsWhatItSent(t *testing.T) {
	u, _, kept := keeping(t)
	u.each(t, func(s *site) {
		client := s.open()
		c := rig.Receive(s, kept)
		client.roundTrip("opened")
		s.Must(say(c, "last"))
		c.Close(4000, "bye")
		c.Close(4999, "a second call")
		equal(s, "a later Send", say(c, "too late"), reactor.ErrClosed)
		client.send(text("unwanted"))
		client.want(ws.OpText, "last")
		equal(s, "the reason", client.answerClose(4000), "bye")
		s.wantReasonCode(4000)
	})
}

func TestEachMessageThatAGoroutineSentDuringAStopPrecedesTheClose(t *testing.T) {
	u, _, kept := keeping(t)
	u.each(t, func(s *site) {
		client := s.open()
		c, accepted := rig.Receive(s, kept), 0
		s.drain()
		for accepted < 10_000 && say(c, "x") == nil {
			accepted++
		}
		for range accepted {
			client.want(ws.OpText, "x")
		}
		client.answerGoingAway()
		s.wantReason(nil)
	})
}

func TestWhatAnotherGoroutineCannotDoIsAnError(t *testing.T) {
	u, topics, kept := keeping(t)
	u.each(t, func(s *site) {
		client := s.open()
		c := rig.Receive(s, kept)
		client.send(text("busy"))
		for _, err := range []error{c.Subscribe(topics, "other"), c.WaitDrain(c.Task()), c.Task().Sleep(1)} {
			if err == nil || errors.Is(err, reactor.ErrClosed) {
				s.Errorf("got %v, want advice", err)
			}
		}
		c.Unsubscribe(topics, "news")
		equal(s, "the address", c.RemoteAddr().String(), client.LocalAddr().String())
		equal(s, "it has TLS", c.TLS() != nil, false)
		client.want(ws.OpText, "busy")
	})
}

func TestConnKeptAfterItClosedReachesNoOtherClient(t *testing.T) {
	u, topics, kept := keeping(t)
	u.each(t, func(s *site) {
		first := s.open()
		old := rig.Receive(s, kept)
		first.send(frame(ws.OpClose, ""))
		first.wantClose(0)
		first.Close()
		s.wantReason(nil)

		second := s.open()
		rig.Receive(s, kept)
		misuse := func() error {
			err := say(old, "stale")
			_, _ = old.Subscribe(topics, "news"), old.WaitDrain(old.Task())
			old.Close(4000, "stale")
			return err
		}
		fromLoop := make(chan error, 1)
		s.Must(old.Worker().Loop().Post(func() { fromLoop <- misuse() }))
		equal(s, "a Send from the loop", rig.Receive(s, fromLoop), reactor.ErrClosed)
		equal(s, "a Send from a goroutine", misuse(), reactor.ErrClosed)
		second.roundTrip("only its own")
	})
}

func TestDebugModeOverwritesAMessageOnceItsHandlerHasReturned(t *testing.T) {
	t.Setenv("ROTA_DEBUG", "on")
	var kept []byte
	setup{handler: handler{Message: func(c *conn, m websocket.Message) error {
		if string(m.Data) == "intact?" {
			return say(c, fmt.Sprint(strings.ContainsAny(string(kept), "secret")))
		}
		kept = m.Data
		return echo(c, m)
	}}}.virtual(t, func(s *site) {
		c := s.open()
		long := strings.Repeat("secret", 10)
		for _, input := range []string{text(long), fragment(ws.OpText, false, long[:3]) + frame(ws.OpContinuation, long[3:])} {
			c.send(input + text("intact?"))
			c.want(ws.OpText, long)
			c.want(ws.OpText, "false")
		}
	})
}
