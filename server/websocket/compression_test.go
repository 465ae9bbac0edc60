package websocket_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/gobwas/ws"

	"github.com/rota/rota/internal/loop/budget"
	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/internal/testing/wsdeflate"
	"github.com/rota/rota/server"
	"github.com/rota/rota/server/websocket"
)

const (
	rsv1          = wsdeflate.RSV1
	chromiumOffer = "Sec-WebSocket-Extensions: permessage-deflate; client_max_window_bits"
)

var compressing = setup{handler: handler{Compression: true}}

// prose is text that shrinks to about a third.
func prose(size int) string {
	random, words := rand.New(rand.NewPCG(1, uint64(size))), strings.Fields("loop task worker reload topic frame socket the of a")
	var b strings.Builder
	for b.Len() < size {
		fmt.Fprint(&b, words[random.IntN(len(words))], random.IntN(10), " ")
	}
	return b.String()[:size]
}

func noise(size int) string {
	b := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return string(b)
}

func deflated(message string) string { return string(wsdeflate.Deflate([]byte(message))) }

func marked(op ws.OpCode, last bool, payload string) string {
	f := ws.NewFrame(op, last, []byte(payload))
	f.Header.Rsv = rsv1
	return encode(ws.MaskFrame(f))
}

func compressedText(message string) string { return marked(ws.OpText, true, deflated(message)) }

func (s *site) openOffering(offer string) *client {
	s.Helper()
	c := s.dial()
	if c.ask(request(offer), http.StatusSwitchingProtocols).Get("Sec-WebSocket-Extensions") == "" {
		s.Fatal("the offer was declined")
	}
	return c
}

// wantMessage returns the size of the compressed payload, or 0 if it came plain.
func (c *client) wantMessage(want string) (compressedSize int) {
	c.site.Helper()
	f, err := wsdeflate.ReadFrame(c.in)
	c.site.Must(err)
	if f.Header.Rsv == rsv1 {
		compressedSize = int(f.Header.Length)
	}
	equal(c.site, "the message", string(f.Payload), want)
	return compressedSize
}

func (c *client) wantCompressed(want string) {
	c.site.Helper()
	if size := c.wantMessage(want); size == 0 || size > len(want)*3/4 {
		c.site.Fatalf("%d bytes were compressed to %d", len(want), size)
	}
}

func TestCompressionIsAgreedOnlyIfItIsOnAndOffered(t *testing.T) {
	const field = "Sec-WebSocket-Extensions"
	setup{}.virtual(t, func(s *site) {
		c := s.dial()
		equal(s, "the answers", len(c.ask(request(chromiumOffer), 101).Values(field)), 0)
		c.send(compressedText("hi"))
		c.wantClose(1002)
	})
	compressing.virtual(t, func(s *site) {
		s.openOffering(field + ": x-webkit-deflate-frame\r\n" + field + ": permessage-deflate").roundTrip("short")
		c := s.dial()
		equal(s, "the answers", len(c.ask(request(field+": permessage-deflate; new"), 101).Values(field)), 0)
		c.roundTrip(prose(1000))
		c.send(compressedText("hi"))
		c.wantClose(1002)
	})
}

func TestCompressedEcho(t *testing.T) {
	compressing.each(t, func(s *site) {
		c := s.openOffering(chromiumOffer)
		for _, size := range []int{300, 1024, 5000, 64 << 10, 64<<10 + 1, 400_000} {
			c.send(compressedText(prose(size)))
			c.wantCompressed(prose(size))
			c.send(text(prose(size)))
			c.wantCompressed(prose(size))
		}
		for _, message := range []string{"", strings.Repeat("a", 127), noise(1000), noise(100_000)} {
			c.send(marked(ws.OpBinary, true, deflated(message)))
			c.want(ws.OpBinary, message)
		}
	})
}

func TestEveryFormOfCompressedMessageInTheRFC(t *testing.T) {
	compressing.virtual(t, func(s *site) {
		c := s.openOffering(chromiumOffer)
		for payload, want := range map[string]string{
			"\xf2\x48\xcd\xc9\xc9\x07\x00":                         "Hello",
			"\x00\x05\x00\xfa\xffHello\x00":                        "Hello",      // stored
			"\xf3\x48\xcd\xc9\xc9\x07\x00\x00":                     "Hello",      // a final block
			"\xf3\x48\xcd\xc9\xc9\x07\x00":                         "Hello",      // and without the byte after it
			"\xf2\x48\x05\x00\x00\x00\xff\xff\xca\xc9\xc9\x07\x00": "Hello",      // two blocks
			"\xf3\x48\xcd\xc9\xc9\x07\x00\xf2\x00\x11\x00\x00":     "HelloHello", // a block that refers to a final one
			"\x00": "",
			"":     "",
		} {
			for cut := range len(payload) + 1 {
				c.send(marked(ws.OpText, false, payload[:cut]) + frame(ws.OpPing, "") + frame(ws.OpContinuation, payload[cut:]))
				c.want(ws.OpPong, "")
				c.want(ws.OpText, want)
			}
		}
	})
}

// None of the unfinished messages is ever finished, so the answer cannot wait for its end.
func TestBadMessagesFailAsSoonAsTheyArrive(t *testing.T) {
	const limit = 100_000
	cutShort := func(frame string) string { return frame[:len(frame)-10] }
	padding, sync := strings.Repeat("x", 20), "\x00\x00\xff\xff"
	cases := map[string]struct {
		input string
		code  int
	}{
		"RSV1 on a ping":              {marked(ws.OpPing, true, ""), 1002},
		"RSV1 on a continuation":      {marked(ws.OpText, false, "") + marked(ws.OpContinuation, true, "\x00"), 1002},
		"RSV2 as well":                {"\xe1\x80mask", 1002},
		"a reserved kind of block":    {marked(ws.OpBinary, true, "\xff\xff"), 1007},
		"that in a fragment":          {marked(ws.OpBinary, false, "\xff\xff"), 1007},
		"data cut short":              {marked(ws.OpBinary, true, deflated(prose(1000))[:100]), 1007},
		"a block that takes the tail": {marked(ws.OpBinary, true, "\x01\x0a\x00\xf5\xffa"), 1007},
		"an earlier message's text":   {marked(ws.OpText, true, "\xf2\x00\x11\x00\x00"), 1007},
		"bad compressed text":         {compressedText("a\xffb"), 1007},
		"half a compressed character": {compressedText("a\xc3"), 1007},
		"bad text, second fragment":   {marked(ws.OpText, false, deflated(prose(500))+sync) + fragment(ws.OpContinuation, false, deflated("\xff")), 1007},
		"bad text, part of a frame":   {cutShort(compressedText("\xed\xa0" + noise(100))), 1007},
		"plain, in a fragment":        {fragment(ws.OpText, false, "a\xf4\x90"), 1007},
		"plain, across fragments":     {fragment(ws.OpText, false, "a\xe2\x82") + fragment(ws.OpContinuation, false, "a"), 1007},
		"plain, part of a frame":      {cutShort(text(strings.Repeat("é€", 1000) + "\xc0" + padding)), 1007},
		"plain, part of a later one":  {fragment(ws.OpText, false, "\xe2") + cutShort(frame(ws.OpContinuation, padding)), 1007},
		"one byte too many":           {compressedText(prose(limit + 1)), 1009},
		"a bomb":                      {compressedText(strings.Repeat("0", 20<<20)), 1009},
		"a bomb in a fragment":        {marked(ws.OpBinary, false, deflated(strings.Repeat("0", 2*limit))), 1009},
		"too many empty blocks":       {marked(ws.OpBinary, true, strings.Repeat("\x00"+sync, limit))[:100], 1009},
		"plain, a long continuation":  {fragment(ws.OpText, false, "a") + frame(ws.OpContinuation, prose(limit))[:100], 1009},
	}
	setup{handler: handler{Compression: true, MaxMessage: limit}}.virtual(t, func(s *site) {
		for name, bad := range cases {
			s.Log(name)
			c := s.openOffering(chromiumOffer)
			c.send(compressedText("Hello"))
			c.want(ws.OpText, "Hello")
			s.wantTakes(0, func() {
				c.send(bad.input)
				c.answerClose(bad.code)
			})
			s.wantReasonCode(bad.code)
		}
		c := s.openOffering(chromiumOffer)
		c.send(marked(ws.OpBinary, true, deflated(noise(limit)))) // which is longer than the limit
		c.wantMessage(noise(limit))
	})
}

func TestSmallWindowIsKeptTo(t *testing.T) {
	compressing.virtual(t, func(s *site) {
		for bits := 8; bits <= 14; bits += 2 {
			c := s.openOffering(fmt.Sprint(chromiumOffer, "; server_max_window_bits=", bits))
			c.send(text(strings.Repeat("ab", 10_000)))
			c.wantCompressed(strings.Repeat("ab", 10_000))
			// Only a reference from beyond the window could shrink this.
			message := strings.Repeat(noise(1<<bits+1), 3)
			c.send(frame(ws.OpBinary, message))
			c.want(ws.OpBinary, message)
		}
	})
}

func TestMessagesKeepTheirOrderBehindOneThatIsBeingCompressed(t *testing.T) {
	topics, err := server.NewTopics(server.TopicsConfig{})
	if err != nil {
		t.Fatal(err)
	}
	large := prose(600_000)
	setup{handler: handler{Compression: true, Message: func(c *conn, m websocket.Message) error {
		if more, err := c.Send(websocket.Message{Data: []byte(large)}); more || err != nil {
			return fmt.Errorf("Send gave %v and %w", more, err)
		}
		_ = say(c, "short") // the client sees what is missing
		if string(m.Data) == "close" {
			c.Close(1000, "")
			return nil
		}
		sent := make(chan error)
		go func() { sent <- say(c, prose(2000)) }()
		if err := <-sent; err != nil {
			return err
		}
		_, _ = say(c, prose(1000)), c.Subscribe(topics, "news")
		return topics.Publish("news", []byte("published"))
	}}}.each(t, func(s *site) {
		c := s.openOffering(chromiumOffer)
		c.send(text("go"))
		c.wantCompressed(large)
		c.want(ws.OpText, "short")
		c.wantCompressed(prose(2000))
		c.wantCompressed(prose(1000))
		c.want(ws.OpText, "published")
		c.send(text("close"))
		c.wantMessage(large)
		c.want(ws.OpText, "short")
		c.answerClose(1000)
		s.wantReason(nil)
	})
}

func TestLoopTurnsWhileALargeMessageIsCompressed(t *testing.T) {
	large, turns := prose(2<<20), make(chan uint64, 1)
	setup{handler: handler{Compression: true, Message: func(c *conn, m websocket.Message) error {
		core := tasks.Core(c.Worker().Loop().Loop)
		before := core.Turns()
		err := errors.Join(echo(c, m), c.WaitDrain(c.Task()))
		turns <- core.Turns() - before
		return err
	}}}.each(t, func(s *site) {
		c := s.openOffering(chromiumOffer)
		c.send(compressedText(large))
		c.wantCompressed(large)
		if n := rig.Receive(s, turns); n < 15 {
			s.Fatalf("it was compressed in %d turns", n)
		}
	})
}

func TestClientThatHalfClosesGetsItsCompressedReply(t *testing.T) {
	compressing.each(t, func(s *site) {
		c := s.openOffering(chromiumOffer)
		c.send(compressedText(prose(300_000)))
		s.Must(c.socket.CloseWrite())
		c.wantCompressed(prose(300_000))
	})
}

func TestOneTopicReachesPlainAndCompressedSubscribers(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		topics, err := server.NewTopics(server.TopicsConfig{})
		r.Must(err)
		s := setup{
			config:  server.Config{Workers: 2},
			handler: handler{Compression: true, Message: echo, Open: func(c *conn) error { return c.Subscribe(topics, "news") }},
		}.start(r)
		plain := s.open()
		compressed := []*client{s.openOffering(chromiumOffer), s.openOffering(chromiumOffer), s.openOffering(chromiumOffer + "; server_max_window_bits=10")}
		for _, c := range append(compressed, plain) {
			c.roundTrip("subscribed")
		}
		messages := []string{prose(1024), prose(300_000), prose(5000), prose(200_000)}
		for _, m := range messages {
			s.Must(errors.Join(topics.Publish("news", []byte(m)), topics.Publish("news", []byte(m+"\xff")), topics.Publish("news", []byte("short"))))
		}
		for _, m := range messages {
			plain.want(ws.OpText, m)
			plain.want(ws.OpText, "short")
			for _, c := range compressed {
				c.wantCompressed(m)
				c.want(ws.OpText, "short")
			}
		}
	})
}

func TestHistoryIsReadNoFasterThanItIsCompressed(t *testing.T) {
	const clients, messages = 16, 300
	var most atomic.Int64
	topics, err := server.NewTopics(server.TopicsConfig{
		History: server.History{Messages: messages},
		Encode: func(d server.Delivery) []byte {
			most.Store(max(most.Load(), budget.Used()))
			return append([]byte(d.Kind.String()), d.Data...)
		},
	})
	if err != nil {
		t.Fatal(err)
	}
	message := prose(8 << 10)
	for range messages {
		if err := topics.Publish("news", []byte(message)); err != nil {
			t.Fatal(err)
		}
	}
	setup{config: server.Config{Workers: 1}, handler: handler{Compression: true, Message: func(c *conn, _ websocket.Message) error {
		return c.Resume(topics, "news", server.FromOldest)
	}}}.virtual(t, func(s *site) {
		var all []*client
		for range clients {
			all = append(all, s.openOffering(chromiumOffer))
		}
		for _, c := range all {
			c.send(text("resume"))
		}
		for _, c := range all {
			c.want(ws.OpText, "start")
			for range messages {
				c.wantCompressed("message" + message)
			}
		}
	})
	if each := most.Load() / clients; each > 512<<10 {
		t.Errorf("each client held %d bytes", each)
	}
}
