package websocket_test

import (
	"testing"

	"github.com/rota/rota/internal/testing/browser"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/server"
)

// echoScript sends each message twice, which a client that kept its context would compress to a reference to the first.
const echoScript = `new Promise(done => {
	const socket = new WebSocket("ws://" + location.host + "/ws");
	const text = n => Array.from({length: n}, (_, i) => "é€😀" + i % 1009).join(" ");
	const due = [0, 1, 100, 5000, 200000].map(text).flatMap(m => [m, m]);
	socket.onopen = () => due.forEach(m => socket.send(m));
	socket.onclose = e => done("closed with " + e.code + " " + e.reason);
	socket.onmessage = e => {
		if (e.data !== due.shift()) done("a wrong echo");
		if (due.length === 0) done(socket.extensions);
	};
})`

func TestChromiumExchangesCompressedMessages(t *testing.T) {
	chromium := browser.Start(t)
	u := compressing
	u.wrap = func(upgrade server.HandlerFunc) server.Handler {
		mux := server.NewMux()
		mux.Handle("GET /ws", upgrade)
		mux.Handle("GET /", func(w *server.Response, _ *server.Request) error { return w.Text(200, "a page") })
		return mux
	}
	rig.Real(t, func(r *rig.Rig) {
		s := u.start(r)
		window := chromium.Open(r.T, "http://"+s.addr.String())
		defer window.Close()
		window.AwaitText("pre", "a page")
		equal(s, "the result", window.Evaluate(echoScript), "permessage-deflate; server_no_context_takeover; client_no_context_takeover")
	})
}
