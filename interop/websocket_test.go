package interop_test

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"testing"

	coder "github.com/coder/websocket"

	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/server/proxy"
	"github.com/rota/rota/server/websocket"
)

const subprotocol = "echo"

// coderEcho reports why each connection ended.
func coderEcho(ended chan<- error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		conn, err := coder.Accept(w, r, &coder.AcceptOptions{Subprotocols: []string{subprotocol}, CompressionMode: coder.CompressionContextTakeover})
		if err == nil {
			err = echoMessages(r.Context(), conn)
		}
		ended <- err
	}
}

func echoMessages(ctx context.Context, conn *coder.Conn) error {
	defer conn.CloseNow() //nolint:errcheck // the first error is the one to report
	conn.SetReadLimit(-1)
	for {
		kind, data, err := conn.Read(ctx)
		if err == nil {
			err = conn.Write(ctx, kind, data)
		}
		if err != nil {
			return err
		}
	}
}

type loopConn = websocket.Conn[struct{}]

// serveLoopWebSocket returns the reasons that Close is given.
func (v *visit) serveLoopWebSocket(h websocket.Handler[struct{}]) <-chan error {
	ended := make(chan error, 1)
	h.Subprotocols, h.Close = []string{subprotocol}, func(_ *loopConn, reason error) { ended <- reason }
	upgrade, err := websocket.New(h)
	must(v, err)
	v.serveOnLoop(upgrade)
	return ended
}

func loopEcho(c *loopConn, m websocket.Message) error {
	_, err := c.Send(m)
	return err
}

func (v *visit) dialWebSocket() *coder.Conn {
	v.Helper()
	options := &coder.DialOptions{HTTPClient: v.Client, Subprotocols: []string{"other", subprotocol}, CompressionMode: coder.CompressionContextTakeover}
	conn, _, err := coder.Dial(v.ctx, v.URL, options) //nolint:bodyclose // the connection owns it
	must(v, err)
	v.Cleanup(func() { _ = conn.CloseNow() })
	conn.SetReadLimit(-1)
	equal(v, "the subprotocol", conn.Subprotocol(), subprotocol)
	return conn
}

func (v *visit) expectMessage(conn *coder.Conn, wantKind coder.MessageType, want []byte) {
	v.Helper()
	kind, got, err := conn.Read(v.ctx)
	must(v, err)
	equal(v, "the kind of message", kind, wantKind)
	equalBytes(v, got, want)
}

// converseAndClose takes an echo server through each kind of frame.
func (v *visit) converseAndClose(conn *coder.Conn) {
	v.Helper()
	for _, data := range [][]byte{nil, noise(200), noise(1 << 20)} {
		must(v, conn.Write(v.ctx, coder.MessageBinary, data))
		v.expectMessage(conn, coder.MessageBinary, data)
	}

	fragments, err := conn.Writer(v.ctx, coder.MessageText)
	must(v, err)
	text := []byte("héllo")
	for i := range text { // which cuts a character in two
		_, err := fragments.Write(text[i : i+1])
		must(v, err)
	}
	must(v, fragments.Close())
	v.expectMessage(conn, coder.MessageText, text)

	conn.CloseRead(v.ctx) // something must read the pong
	must(v, conn.Ping(v.ctx))
	must(v, conn.Close(coder.StatusNormalClosure, "done"))
}

func expectNormalClosure(t testing.TB, err error) {
	t.Helper()
	if coder.CloseStatus(err) != coder.StatusNormalClosure {
		t.Fatalf("the connection ended with %v, want a normal closure", err)
	}
}

func TestCoderWebSocketHijacksAConnection(t *testing.T) {
	onEach(t, http1Wires, func(v *visit) {
		ended := make(chan error, 1)
		router := usualChi(v)
		router.Get("/", coderEcho(ended))
		v.serve(router)
		v.converseAndClose(v.dialWebSocket())
		expectNormalClosure(v, rig.Receive(v, ended))
	})
}

func TestCoderWebSocketPassesThroughTheProxy(t *testing.T) {
	onEach(t, http1Wires, func(v *visit) {
		ended := make(chan error, 1)
		v.serveOnLoop(proxy.To(serveElsewhere(v.T, coderEcho(ended))))
		v.converseAndClose(v.dialWebSocket())
		expectNormalClosure(v, rig.Receive(v, ended))
	})
}

func TestCoderWebSocketOutlivesItsHandler(t *testing.T) {
	onEach(t, http1Wires, func(v *visit) {
		ended := make(chan error, 1)
		v.serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if conn, err := coder.Accept(w, r, &coder.AcceptOptions{Subprotocols: []string{subprotocol}}); err == nil {
				context.AfterFunc(r.Context(), func() { ended <- echoMessages(v.ctx, conn) })
			}
		}))
		v.converseAndClose(v.dialWebSocket())
		expectNormalClosure(v, rig.Receive(v, ended))
	})
}

func TestCoderWebSocketSeesItsClientHangUp(t *testing.T) {
	onEach(t, http1Wires, func(v *visit) {
		ended := make(chan error, 1)
		v.serve(coderEcho(ended))
		must(v, v.dialWebSocket().CloseNow())
		if err := rig.Receive(v, ended); err == nil || coder.CloseStatus(err) != -1 {
			v.Errorf("the connection ended with %v, want an error with no status", err)
		}
	})
}

func TestCoderClientTalksToALoopWebSocket(t *testing.T) {
	onEach(t, http1Wires, func(v *visit) {
		ended := v.serveLoopWebSocket(websocket.Handler[struct{}]{Message: loopEcho})
		v.converseAndClose(v.dialWebSocket())
		must(v, rig.Receive(v, ended))
	})
}

func TestCoderClientCompressesForALoopWebSocket(t *testing.T) {
	onEach(t, http1Wires, func(v *visit) {
		ended := v.serveLoopWebSocket(websocket.Handler[struct{}]{Compression: true, Message: loopEcho})
		conn := v.dialWebSocket()
		for _, repeats := range []int{100, 100, 100_000, 100} { // a client that kept its context would refer to the one before
			text := bytes.Repeat([]byte("héllo "), repeats)
			must(v, conn.Write(v.ctx, coder.MessageText, text))
			v.expectMessage(conn, coder.MessageText, text)
		}
		v.converseAndClose(conn)
		must(v, rig.Receive(v, ended))
	})
}

func TestCoderClientLearnsWhyALoopWebSocketClosed(t *testing.T) {
	onEach(t, http1Wires, func(v *visit) {
		ended := v.serveLoopWebSocket(websocket.Handler[struct{}]{MaxMessage: 100, Message: func(*loopConn, websocket.Message) error {
			return &websocket.CloseError{Code: 4001, Reason: "log in first"}
		}})
		for message, want := range map[string]coder.StatusCode{
			"hello":                   4001,
			"\xff":                    coder.StatusInvalidFramePayloadData,
			string(make([]byte, 101)): coder.StatusMessageTooBig,
		} {
			conn := v.dialWebSocket()
			must(v, conn.Write(v.ctx, coder.MessageText, []byte(message)))
			_, _, err := conn.Read(v.ctx)
			equal(v, "the status that the client got", coder.CloseStatus(err), want)
			if reason, ok := errors.AsType[*websocket.CloseError](rig.Receive(v, ended)); !ok || reason.Code != int(want) {
				v.Errorf("Close got %v, want the code %d", reason, want)
			}
		}
	})
}
