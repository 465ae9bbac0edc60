package websocket_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/gobwas/ws"

	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/semaphore"
	"github.com/rota/rota/server"
	"github.com/rota/rota/server/websocket"
)

func TestHandshakeAnswersTheKeyAndAgreesNoExtension(t *testing.T) {
	setup{}.each(t, func(s *site) {
		lenient := strings.NewReplacer("Connection: Upgrade", "connection: keep-alive, UPGRADE", "websocket", "WebSocket")
		c := s.dial()
		header := c.ask(lenient.Replace(request("Sec-WebSocket-Extensions: permessage-deflate")), 101)
		for name, want := range map[string]string{
			"Sec-WebSocket-Accept": "s3pPLMBiTxaQ9kYGzzhZRbK+xOo=", "Upgrade": "websocket", "Connection": "Upgrade",
			"Sec-WebSocket-Extensions": "", "Sec-WebSocket-Protocol": "", "Content-Length": "",
		} {
			equal(s, name, strings.Join(header.Values(name), ","), want)
		}
		c.roundTrip("hello")
	})
}

func TestBadHandshakeIsRefusedWithWhatWouldWork(t *testing.T) {
	setup{}.each(t, func(s *site) {
		for _, c := range []struct {
			good, bad    string
			status       int
			field, value string
		}{
			{"GET", "POST", 405, "Allow", "GET"},
			{"HTTP/1.1", "HTTP/1.0", 400, "", ""},
			{"Connection: Upgrade", "Connection: keep-alive", 426, "Upgrade", "websocket"},
			{"Upgrade: websocket", "Upgrade: other", 426, "Upgrade", "websocket"},
			{"Version: 13", "Version: 8", 426, "Sec-WebSocket-Version", "13"},
			{"Sec-WebSocket-Version", "Other", 426, "Upgrade", "websocket"},
			{"Sec-WebSocket-Key", "Other", 400, "", ""},
			{"dGhlIHNhbXBsZSBub25jZQ==", "c2hvcnQ=", 400, "", ""},
			{"ZQ==", "Z!==", 400, "", ""},
			{"\r\n\r\n", "\r\nContent-Length: 1\r\n\r\nx", 400, "", ""},
		} {
			header := s.dial().ask(strings.Replace(request(), c.good, c.bad, 1), c.status)
			equal(s, c.field, header.Get(c.field), c.value)
		}
		equal(s, "calls of Close", len(s.reasons), 0)
	})
}

func TestOnlyThisHostAndListedOriginsMayConnect(t *testing.T) {
	for name, c := range map[string]struct{ patterns, allowed, refused string }{
		"the default": {"", "http://test https://TEST https://test:443", "http://other.test http://test:81 http://test.other.test null test"},
		"a scheme":    {"https://app.test/", "https://app.test http://test", "http://app.test https://app.test:8443 https://a.app.test"},
		"any scheme":  {"App.test local.test:3000", "http://app.test https://app.test http://local.test:3000", "http://local.test http://myapp.test"},
		"subdomains":  {"*.app.test", "https://a.app.test http://a.b.app.test", "https://app.test https://myapp.test https://a.app.test.other.test"},
		"all":         {"*", "https://other.test:8443 null", ""},
	} {
		t.Run(name, func(t *testing.T) {
			setup{handler: handler{Origins: strings.Fields(c.patterns)}}.each(t, func(s *site) {
				for status, origins := range map[int]string{101: c.allowed, 403: c.refused} {
					for origin := range strings.FieldsSeq(origins) {
						s.dial().ask(request("Origin: "+origin), status)
					}
				}
			})
		})
	}
}

func TestServersPreferenceChoosesTheSubprotocol(t *testing.T) {
	h := handler{Subprotocols: []string{"v2", "v1"}, Open: func(c *conn) error { return say(c, c.Subprotocol()) }}
	setup{handler: h}.each(t, func(s *site) {
		for offer, want := range map[string]string{"v1, v2": "v2", "v0,v1": "v1", "v0\r\nSec-WebSocket-Protocol: v2": "v2", "V1, v22": ""} {
			c := s.dial()
			equal(s, "the choice", c.ask(request("Sec-WebSocket-Protocol: "+offer), 101).Get("Sec-WebSocket-Protocol"), want)
			c.want(ws.OpText, want)
		}
	})
}

func TestAcceptMayAwaitRefuseAnswerOrGiveTheState(t *testing.T) {
	h := handler{
		Accept: func(w *server.Response, r *server.Request) (string, error) {
			w.Header().Set("Seen", "yes")
			switch user := r.Header("User"); user {
			case "":
				return "", server.Error(http.StatusUnauthorized, "")
			case "moved":
				return "", w.Redirect(http.StatusSeeOther, "/elsewhere")
			default:
				return user, r.Task().Sleep(time.Millisecond)
			}
		},
		Open: func(c *conn) error { return say(c, c.State) },
	}
	setup{handler: h}.each(t, func(s *site) {
		c := s.dial()
		equal(s, "the field for another origin", c.ask(request("Origin: http://other.test"), 403).Get("Seen"), "")
		c.ask(request(), 401)
		c.ask(request("User: moved"), 303)
		equal(s, "the field", c.ask(request("User: guest-1"), 101).Get("Seen"), "yes")
		c.want(ws.OpText, "guest-1")
	})
}

func TestFramesThatComeWithTheRequestFollowOpen(t *testing.T) {
	setup{handler: handler{Open: func(c *conn) error { return say(c, "open") }, Message: echo}}.each(t, func(s *site) {
		c, second := s.dial(), text("second")
		c.ask(request()+text("first")+second[:3], 101)
		c.want(ws.OpText, "open")
		c.want(ws.OpText, "first")
		c.send(second[3:])
		c.want(ws.OpText, "second")
	})
}

func TestWholeConversationMayArriveWhileAcceptAwaits(t *testing.T) {
	accept := func(_ *server.Response, r *server.Request) (string, error) { return "", r.Task().Sleep(time.Second) }
	for _, message := range []string{"short", strings.Repeat("more than is read ahead ", 4000)} {
		setup{handler: handler{Accept: accept}}.virtual(t, func(s *site) {
			c := s.dial()
			c.send(request() + text(message) + frame(ws.OpClose, closeBody(1000, "")))
			s.Must(c.socket.CloseWrite())
			c.ask("", 101)
			c.want(ws.OpText, message)
			c.wantClose(1000)
			s.wantReason(nil)
		})
	}
}

func TestHTTPsTimersEndAtTheUpgrade(t *testing.T) {
	config := server.Config{HeaderTimeout: time.Second, BodyTimeout: time.Second, IdleTimeout: time.Second}
	setup{config: config}.virtual(t, func(s *site) {
		c := s.open()
		time.Sleep(20 * time.Second)
		c.roundTrip("still here")
	})
}

func TestGuardsPermitReturnsAtTheUpgrade(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		one, err := semaphore.New(semaphore.Config{Limit: 1})
		r.Must(err)
		s := setup{wrap: func(upgrade server.HandlerFunc) server.Handler {
			mux := server.NewMux()
			mux.With(server.Guard(one)).Handle("GET /", upgrade)
			return mux
		}}.start(r)
		first, second := s.open(), s.open()
		first.roundTrip("one")
		second.roundTrip("two")
	})
}

func TestBadSettingsAreNamed(t *testing.T) {
	for want, h := range map[string]handler{
		"Message function is nil": {},
		"MaxMessage":              {Message: echo, MaxMessage: -1},
		"IdleTimeout":             {Message: echo, IdleTimeout: -1},
		"PingInterval":            {Message: echo, PingInterval: -1},
		"less than IdleTimeout":   {Message: echo, PingInterval: time.Second, IdleTimeout: time.Second},
		`"a b"`:                   {Message: echo, Subprotocols: []string{"a b"}},
		`"https://app.test/page"`: {Message: echo, Origins: []string{"https://app.test/page"}},
		`"*app.test"`:             {Message: echo, Origins: []string{"*app.test"}},
		`"" is not valid`:         {Message: echo, Origins: []string{""}},
	} {
		if _, err := websocket.New(h); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want it to mention %s", err, want)
		}
	}
}
