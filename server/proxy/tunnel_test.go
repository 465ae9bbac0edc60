package proxy_test

import (
	"io"
	"net"
	"net/http"
	"testing"

	"github.com/rota/rota/internal/testing/origin"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/server"
	"github.com/rota/rota/server/proxy"
)

// switching starts a gateway whose upstream switches to the protocol in the path, with early right behind its head.
func switching(r *rig.Rig, early string, serve func(net.Conn)) *gateway {
	upstream := origin.Script(r, func(conn net.Conn, request *http.Request) bool {
		_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching\r\nConnection: upgrade\r\nUpgrade: "+request.URL.Path[1:]+"\r\n\r\n"+early)
		serve(conn)
		return false
	})
	return start(r, server.Config{}, proxy.Config{Upstreams: []string{upstream.Address}})
}

func TestUpgradedConnectionIsJoinedWithItsHalfClose(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		g := switching(r, "early", func(conn net.Conn) { _, _ = io.Copy(conn, conn) })
		got, conn, in := g.raw("GET /echo HTTP/1.1\nHost: a\nConnection: keep-alive, Upgrade\nUpgrade: echo")
		g.equal("reply", got.Status+got.Header.Get("Upgrade"), "101 Switching Protocolsecho")
		go func() {
			_, _ = io.WriteString(conn, payload)
			_ = conn.CloseWrite()
		}()
		rest, err := io.ReadAll(in)
		g.Must(err)
		g.equal("echo", string(rest), "early"+payload)

		got, _, _ = g.raw("GET /other HTTP/1.1\nHost: a\nConnection: Upgrade\nUpgrade: echo")
		g.equal("a switch to another protocol", got.StatusCode, 502)
		got, _, _ = g.raw("GET /echo HTTP/1.1\nHost: a")
		g.equal("a switch that nobody asked for", got.StatusCode, 502)
	})
}

func TestStopClosesAWebSocketBetweenTwoFramesAndPassesOnAllThatItsClientSent(t *testing.T) {
	virtual(t, func(r *rig.Rig) {
		heard := make(chan string, 1)
		g := switching(r, "\x81\x04ha", func(conn net.Conn) {
			_, _ = conn.Read(make([]byte, 1))
			_, _ = io.WriteString(conn, "lf\x81\x04late")
			all, _ := io.ReadAll(conn)
			heard <- string(all)
		})
		_, conn, in := g.raw("GET /websocket HTTP/1.1\nHost: a\nConnection: Upgrade\nUpgrade: WebSocket")
		g.wantNext(in, "\x81\x04ha")
		g.drain()
		g.Eventually("the port has closed", func() bool {
			other, err := g.Connect(g.addr)
			if err == nil {
				other.Close()
			}
			return err != nil
		})
		_, _ = io.WriteString(conn, "1")
		g.wantNext(in, "lf\x88\x02\x03\xe9")
		_, _ = io.WriteString(conn, "the client's last words")
		g.Must(conn.CloseWrite())
		g.equal("the upstream heard", rig.Receive(r, heard), "the client's last words")
		rest, err := io.ReadAll(in)
		g.Must(err)
		g.equal("after the Close", string(rest), "")
		g.Must(g.wait())
	})
}
