package server_test

import (
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/rota/rota/server"
)

// protocolServe adds a route that switches to a line echo, and then returns what after does.
func protocolServe(s *httpSite, after server.HandlerFunc) {
	h := tcpEchoLines()
	h.Open = func(c *tcpConn) error { return tcpEcho(c, []byte("hello "+c.State.user)) }
	echo, err := server.NewProtocol("echo/1", h)
	s.Must(err)
	s.handle("/{user}", func(w *server.Response, r *server.Request) error {
		if err := echo.Switch(w, r, tcpState{user: r.PathValue("user")}); err != nil {
			return err
		}
		if echo.Switch(w, r, tcpState{user: "again"}) == nil {
			return errors.New("it switched twice")
		}
		return after(w, r)
	})
}

func protocolRequest(fields ...string) string {
	return httpHead("GET /guest-1", append(fields, "Connection: upgrade", "Upgrade: other, echo/1")...)
}

func TestProtocolTakesOverWithItsStateAndEarlyInputOnceTheHandlerReturns(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		gate := s.gate()
		protocolServe(s, gate.before(httpFail(nil)))
		c := s.dial(httpHead("GET /hello") + protocolRequest() + "early\n")
		c.want(http.StatusOK, "hello")
		s.equal("head", c.rawHead(), "HTTP/1.1 101 Switching Protocols\r\nUpgrade: echo/1\r\nConnection: Upgrade\r\n\r\n")
		s.Must(c.send("late\n").CloseWrite())
		gate.open()
		s.equal("the conversation", c.rest(), "hello guest-1\nearly\nlate\n")
		s.dial("").wantAlive() // on the session that was given back
	})
}

func TestProtocolIsRefusedToARequestThatDoesNotAskForIt(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		protocolServe(s, httpFail(nil))
		c := s.dial(httpHead("GET /guest-1"))
		s.equal("offer", c.want(http.StatusUpgradeRequired, "this address speaks echo/1\n").Header.Get("Upgrade"), "echo/1")
		c.send(protocolRequest(httpChunked)+"0\r\n\r\n").want(http.StatusBadRequest, "a request for an upgrade cannot have a body\n")
	})
}

func TestProtocolDoesNotBeginIfTheHandlerFailsAfterSwitching(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		protocolServe(s, httpFail(errTCPRefused))
		c := s.dial(protocolRequest() + httpHead("GET /hello"))
		s.equal("status", c.head().StatusCode, http.StatusSwitchingProtocols)
		c.wantEOF()
		s.AwaitLog(errTCPRefused.Error())
	})
}

func TestProtocolSettingsAreChecked(t *testing.T) {
	for _, name := range []string{"", "two words", "/1", "echo/", "echo/1/2"} {
		if _, err := server.NewProtocol(name, tcpEchoLines()); err == nil {
			t.Errorf("%q was taken for a name", name)
		}
	}
	h := tcpEchoLines()
	h.Idle = tcpHeartbeat
	if _, err := server.NewProtocol("echo", h); err == nil || !strings.Contains(err.Error(), "needs an IdleTimeout") {
		t.Errorf("an Idle that would never be called gave %v", err)
	}
}
