package websocket_test

import (
	"net/http"
	"testing"

	"github.com/gobwas/ws"

	"github.com/rota/rota/server"
)

func TestClientBehindATrustedProxyIsReported(t *testing.T) {
	setup{
		handler: handler{Open: func(c *conn) error { return say(c, c.RemoteAddr().String()) }, Message: echo},
		config:  server.Config{TrustedProxies: []string{"127.0.0.1, ::1"}},
		secure:  true,
	}.each(t, func(s *site) {
		c := s.dial()
		c.ask(request("X-Forwarded-For: 192.0.2.1"), http.StatusSwitchingProtocols)
		c.want(ws.OpText, "192.0.2.1:0")
		c.roundTrip("hello")
	})
}
