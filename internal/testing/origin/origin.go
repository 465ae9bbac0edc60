// Package origin runs upstream servers on a rig's network, for tests of the client and the proxy, and has net/http middleware that tests share.
package origin

import (
	"bufio"
	"context"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/server"
)

// Server is an upstream.
type Server struct {
	// Address is its "host:port".
	Address string
	// Accepted counts its connections so far.
	Accepted atomic.Int32
	// Kill closes its port and its connections. The end of the test does so too.
	Kill func()

	mu    sync.Mutex
	conns []net.Conn
}

type counting struct {
	net.Listener
	server *Server
}

func (ln counting) Accept() (net.Conn, error) {
	conn, err := ln.Listener.Accept()
	if err == nil {
		ln.server.mu.Lock()
		defer ln.server.mu.Unlock()
		ln.server.conns = append(ln.server.conns, conn)
		ln.server.Accepted.Add(1)
	}
	return conn, err
}

// CloseConns closes the connections that it has, and goes on accepting.
func (s *Server) CloseConns() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, conn := range s.conns {
		conn.Close()
	}
	s.conns = nil
}

func listen(r *rig.Rig, serve func(net.Listener)) *Server {
	r.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	srv := server.New(server.Config{Workers: 1, Driver: reactor.Driver(r.Driver), Logger: r.Logger, DrainTimeout: time.Millisecond})
	ln := srv.NetListener("127.0.0.1:0")
	r.Must(srv.Start(ctx))
	s := &Server{Address: ln.Addr().String()}
	s.Kill = sync.OnceFunc(func() {
		cancel()
		_ = srv.Wait() // it cuts connections off
		s.CloseConns()
	})
	r.Cleanup(func() {
		s.Kill()
		if r.Simulated() {
			time.Sleep(time.Second) // net/http sleeps as it closes a connection, and the virtual clock stops with the test
		}
	})
	go serve(counting{ln, s})
	return s
}

// HTTP serves h with net/http, in HTTP/1 and HTTP/2, over TLS unless secure is nil.
func HTTP(r *rig.Rig, secure *tls.Config, h http.HandlerFunc) *Server {
	r.Helper()
	std := &http.Server{Handler: h, TLSConfig: secure, Protocols: new(http.Protocols), ErrorLog: log.New(io.Discard, "", 0)}
	std.Protocols.SetHTTP1(true)
	std.Protocols.SetHTTP2(true)
	std.Protocols.SetUnencryptedHTTP2(true)
	return listen(r, func(ln net.Listener) {
		defer std.Close()
		if secure == nil {
			_ = std.Serve(ln) // it ends with the listener
		} else {
			_ = std.ServeTLS(ln, "", "")
		}
	})
}

// Raw calls serve with each connection, which it then closes.
func Raw(r *rig.Rig, serve func(net.Conn)) *Server {
	r.Helper()
	return listen(r, func(ln net.Listener) {
		for conn, err := ln.Accept(); err == nil; conn, err = ln.Accept() {
			go func() {
				defer conn.Close()
				serve(conn)
			}()
		}
	})
}

// Script calls answer with the head of each HTTP/1 request. It writes what it likes, and says whether to keep the connection.
func Script(r *rig.Rig, answer func(conn net.Conn, request *http.Request) (keep bool)) *Server {
	r.Helper()
	return Raw(r, func(conn net.Conn) {
		for in := bufio.NewReader(conn); ; {
			request, err := http.ReadRequest(in)
			if err != nil || !answer(conn, request) {
				return
			}
		}
	})
}
