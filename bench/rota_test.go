package bench_test

import (
	"context"
	"net/http"
	"testing"

	"github.com/rota/rota/bench"
	"github.com/rota/rota/internal/testing/certs"
	"github.com/rota/rota/server"
	"github.com/rota/rota/server/websocket"
)

func TestAgainstRota(t *testing.T) {
	sockets, err := websocket.New(websocket.Handler[struct{}]{Message: func(c *websocket.Conn[struct{}], m websocket.Message) error {
		_, err := c.Send(m)
		return err
	}})
	if err != nil {
		t.Fatal(err)
	}
	mux := server.NewMux()
	mux.Handle("GET /ws", sockets)
	mux.Handle("/", func(w *server.Response, _ *server.Request) error { return w.Text(200, "hello") })
	mux.Mount("/read", http.HandlerFunc(readBody))
	echoes := server.TCPHandler[struct{}]{Frame: func(c *server.Conn[struct{}], p []byte) error {
		_, err := c.Write(p)
		return err
	}}

	cert, srv := certs.New(t, "localhost"), server.New(server.Config{CleartextHTTP2: true})
	plain, secure := srv.HTTP("127.0.0.1:0", mux), srv.HTTPS("127.0.0.1:0", mux, cert.Server())
	tcp, secureTCP := srv.TCP("127.0.0.1:0", echoes), srv.TLS("127.0.0.1:0", echoes, cert.Server())
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	if err := srv.Start(ctx); err != nil {
		t.Fatal(err)
	}
	for _, url := range []string{
		"http://" + plain.Addr().String(), "https://" + secure.Addr().String(),
		"ws://" + plain.Addr().String() + "/ws", "wss://" + secure.Addr().String() + "/ws",
		"tcp://" + tcp.Addr().String(), "tls://" + secureTCP.Addr().String(),
	} {
		for _, cfg := range []bench.Config{{Requests: 500}, {Requests: 500, Pipeline: 16}, {Requests: 20, NewConnections: true}} {
			cfg.URL, cfg.TLS, cfg.Connections, cfg.Loops = url, cert.Client(), 4, 2
			if r := run(t, cfg); r.Counts != (bench.Counts{Successes: cfg.Requests}) {
				t.Errorf("%+v: %+v, errors %v", r.Settings, r.Counts, r.Errors)
			}
		}
	}
	for _, url := range []string{"http://" + plain.Addr().String(), "https://" + secure.Addr().String()} {
		wantHTTP2Loads(t, url, cert.Client())
	}
	stop()
	if err := srv.Wait(); err != nil {
		t.Error(err)
	}
}
