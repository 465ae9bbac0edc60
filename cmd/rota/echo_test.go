package main

import (
	"errors"
	"math/rand/v2"
	"testing"

	"github.com/rota/rota/internal/testing/rig"
)

func TestEchoReturnsAll32MiBToAClientThatHalfCloses(t *testing.T) {
	sent := make([]byte, 32<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(sent)
	rig.Real(t, func(r *rig.Rig) {
		conn := startDemo(r.T, "--echo", anyPort, "--driver", r.Driver).dial("echo")
		written := make(chan error, 1)
		go func() {
			_, err := conn.Write(sent)
			written <- errors.Join(err, conn.CloseWrite())
		}()
		if got := readAll(r.T, conn); got != string(sent) {
			r.Errorf("the %d bytes that came back are not the %d that were sent", len(got), len(sent))
		}
		r.Must(<-written)
	})
}
