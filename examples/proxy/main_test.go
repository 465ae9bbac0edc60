package main

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/rota/rota/examples/internal/serve"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/server"
)

type conn = server.Conn[struct{}]

func TestBothEndsWriteAtOnceAndHalfClose(t *testing.T) {
	payload := make([]byte, 32<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(payload) // it cannot fail
	rig.Each(t, func(r *rig.Rig) {
		sent := payload
		if r.Simulated() {
			sent = payload[:1<<20]
		}
		// It stops reading while its output is full, and says more after the client's FIN.
		upstream := serve.TCP(r, server.TCPHandler[struct{}]{
			Frame: func(c *conn, data []byte) error { _, err := c.Write(data); return err },
			End:   func(c *conn) error { defer c.Close(); _, err := c.Write([]byte("bye")); return err },
		})
		client, written := r.Dial(serve.TCP(r, proxy(upstream.String()))), make(chan error, 1)
		go func() {
			_, err := client.Write(sent)
			written <- errors.Join(err, client.CloseWrite())
		}()
		got, err := io.ReadAll(client)
		if r.Must(errors.Join(err, <-written)); !bytes.Equal(got, append(bytes.Clone(sent), "bye"...)) {
			r.Errorf("the %d bytes that came back are not the %d that were sent and a farewell", len(got), len(sent))
		}
	})
}

func TestResetIsPassedOnEitherWay(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		closed := make(chan error, 2)
		front := serve.TCP(r, proxy(serve.TCP(r, server.TCPHandler[struct{}]{
			Open:  func(c *conn) error { _, err := c.Write([]byte("!")); return err },
			Frame: func(c *conn, _ []byte) error { c.Abort(nil); return nil },
			Close: func(_ *conn, reason error) { closed <- reason },
		}).String()))

		client := r.Dial(front)
		_, err := client.Read(make([]byte, 1))
		r.Must(err)
		if r.Reset(client); rig.Receive(r, closed) == nil {
			r.Error("the client's reset reached the upstream as an orderly end")
		}

		client = r.Dial(front)
		_, err = client.Write([]byte("x"))
		r.Must(err)
		if _, err := io.ReadAll(client); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
			r.Errorf("the upstream's reset reached the client as %v", err)
		}
	})
}

func TestUnreachableUpstreamIsLogged(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		client := r.Dial(serve.TCP(r, proxy("unix:"+t.TempDir()+"/none")))
		if got, err := io.ReadAll(client); len(got) > 0 || err != nil {
			r.Errorf("got %q, %v", got, err)
		}
		r.AwaitLog("handler failed")
	})
}
