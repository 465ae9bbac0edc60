package server_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/rota/rota/internal/rig"
	"github.com/rota/rota/semaphore"
	"github.com/rota/rota/server"
)

func TestCleanUpCanAwaitAfterAnyCancellation(t *testing.T) {
	for name, cancel := range map[string]func(*httpSite, *httpWire){
		"the client leaves": func(_ *httpSite, c *httpWire) { c.Close() },
		"a reset":           func(s *httpSite, c *httpWire) { s.Reset(c.Client) },
		"a timeout":         func(*httpSite, *httpWire) { time.Sleep(10 * time.Second) },
		"a stop":            func(s *httpSite, _ *httpWire) { s.drain() },
	} {
		t.Run(name, func(t *testing.T) {
			httpVirtual(t, server.Config{}, func(s *httpSite) {
				sem, err := semaphore.New(semaphore.Config{Limit: 1})
				s.Must(err)
				cleaned := make(chan error, 1)
				s.use(server.Timeout(10 * time.Second))
				s.handle("/", func(w *server.Response, r *server.Request) error {
					task := r.Task()
					defer func() {
						cleaned <- task.With(context.WithoutCancel(task.Context()), func() error {
							held, heldErr := sem.TryAcquire(1)
							task.Loop().SetTimeout(time.Second, held.Release)
							permit, err := sem.Acquire(task, 1)
							defer permit.Release()
							return errors.Join(heldErr, err, task.Sleep(time.Second), task.Offload(context.Context.Err))
						})
						if task.Err() == nil {
							s.Error("the cancellation was forgotten")
						}
					}()
					stream, err := w.Events()
					if err != nil {
						return err
					}
					return stream.Wait()
				})
				c := s.dial(httpHead("GET /"))
				c.rawHead()
				cancel(s, c)
				s.Must(rig.Receive(s, cleaned))
			})
		})
	}
}
