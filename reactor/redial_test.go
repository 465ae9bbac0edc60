package reactor_test

import (
	"io"
	"net"
	"testing"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/reactor"
)

func TestRedialLosesNoGreetingAndReportsARefusal(t *testing.T) {
	for _, driver := range []reactor.Driver{"", reactor.Portable} {
		ln, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
		if err != nil {
			t.Fatal(err)
		}
		go func() {
			conn, err := ln.Accept()
			if ln.Close(); err == nil {
				_, _ = io.WriteString(conn, "hello")
				conn.Close()
			}
		}()
		loop, err := reactor.New(reactor.Config{Driver: driver})
		if err != nil {
			t.Fatal(err)
		}
		to := ln.Addr().(*net.TCPAddr).AddrPort()
		var greeting string
		var refusal error
		seam.Open(loop).Redial(to).OnSettled(func(c *reactor.Conn, err error) {
			if err != nil {
				t.Error(err)
				return
			}
			c.SetHandler(reactor.Funcs{
				Data: func(_ *reactor.Conn, p []byte) { greeting += string(p) },
				Close: func(*reactor.Conn, error) {
					seam.Open(loop).Redial(to).OnSettled(func(_ *reactor.Conn, err error) { refusal = err })
				},
			})
		})
		if err := loop.Run(t.Context()); err != nil || greeting != "hello" || refusal == nil {
			t.Errorf("driver %q: got %q, then %v; the loop ended with %v", driver, greeting, refusal, err)
		}
	}
}
