package server_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/rota/rota/internal/testing/rig"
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

func TestHandlerWithADetachedContextStillEndsWithItsClient(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		began, ended := make(chan struct{}, 1), make(chan error, 1)
		s.use(func(next server.HandlerFunc) server.HandlerFunc {
			return func(w *server.Response, r *server.Request) error {
				began <- struct{}{}
				err := next.ServeContext(context.WithoutCancel(r.Context()), w, r)
				ended <- err
				return err
			}
		})
		s.handle("/offload", offloaded(httpEcho))
		s.handle("/events", func(w *server.Response, _ *server.Request) error {
			stream, err := w.Events()
			if err != nil {
				return err
			}
			return stream.Wait()
		})
		for _, path := range []string{"/offload", "/events"} {
			c := s.dial(httpHead("POST "+path, httpLength(10)))
			rig.Receive(s, began)
			s.onLoop(func() {})
			s.Reset(c.Client)
			if rig.Receive(s, ended) == nil {
				s.Errorf("%s succeeded", path)
			}
		}
	})
}
