package server_test

import (
	"context"
	"io"
	"syscall"
	"testing"

	"github.com/rota/rota/backpressure"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/server"
)

func TestFailedPipelineResetsANetListenersConnection(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		s := netListenerStart(r, server.Config{})
		client, served := s.pair()
		loop := s.srv.Workers()[0].Loop()
		r.Must(loop.Post(func() {
			scheduler.Go(context.Background(), loop.Loop, func(t *scheduler.Task) (struct{}, error) {
				return struct{}{}, backpressure.FromWriter(served.Client, nil).End(t, io.ErrUnexpectedEOF)
			})
		}))
		_, err := io.ReadAll(client)
		s.expectError(err, syscall.ECONNRESET)
	})
}
