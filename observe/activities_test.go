package observe_test

import (
	"context"
	"fmt"
	"io"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/semaphore"
	"github.com/rota/rota/server"
)

const (
	// dwell is the least that a test keeps a request in an activity.
	dwell = 40 * time.Millisecond
	// beyondBuffers is more than the kernel takes for a client that does not read.
	beyondBuffers = 4 << 20
)

func (s *site) streamUntilReleased(w *server.Response, r *server.Request) error {
	if err := w.Flush(); err != nil {
		return err
	}
	return s.awaitRelease(w, r)
}

func writeBeyondBuffers(w io.Writer) (err error) {
	piece := make([]byte, 64<<10)
	for sent := 0; sent < beyondBuffers && err == nil; sent += len(piece) {
		_, err = w.Write(piece)
	}
	return err
}

func loopDownload(w *server.Response, _ *server.Request) error { return writeBeyondBuffers(w) }

func loopUpload(_ *server.Response, r *server.Request) error {
	_, err := r.ReadBody()
	return err
}

func std(h http.HandlerFunc) server.HandlerFunc { return server.FromHTTP(h) }

func stdUpload(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }

func stdDownload(w http.ResponseWriter, _ *http.Request) { _ = writeBeyondBuffers(w) }

func stdFlush(w http.ResponseWriter, _ *http.Request) { _ = http.NewResponseController(w).Flush() }

func offloadTo(pool *scheduler.Pool, name string, fn func(context.Context) (struct{}, error)) server.HandlerFunc {
	return func(_ *server.Response, r *server.Request) error {
		_, err := scheduler.OffloadTo(r.Task(), pool, fn, scheduler.Named(name))
		return err
	}
}

func (s *site) newPool(cfg scheduler.PoolConfig) *scheduler.Pool {
	pool, err := scheduler.NewPool(cfg)
	s.Must(err)
	return pool
}

// wantSpent checks too that the activities of the route "/" add up to its latency.
func (s *site) wantSpent(activity string) {
	s.Helper()
	all := s.await(`rota_http_requests_total{route="/"}`, 1)
	all.wantAtLeast(s, fmt.Sprintf(`rota_http_request_activity_seconds_total{route="/",activity=%q}`, activity), dwell.Seconds())
	all.want(s, map[string]float64{`rota_http_requests_waiting{route="/"}`: 0})
	parts, whole := all.sum(`rota_http_request_activity_seconds_total{route="/"}`), all.sum(`rota_http_request_duration_seconds_sum{route="/"}`)
	if math.Abs(parts-whole) > 1e-5 {
		s.Errorf("the activities add up to %v, and the latency is %v", parts, whole)
	}
}

func TestAWaitShowsInTheGaugeAndGetsTheTime(t *testing.T) {
	t.Parallel()
	constant := func(h server.HandlerFunc) func(*site) server.HandlerFunc {
		return func(*site) server.HandlerFunc { return h }
	}
	for name, handler := range map[string]func(*site) server.HandlerFunc{
		"dependency: a pool": func(s *site) server.HandlerFunc { return s.awaitRelease },
		"dependency: a timer": func(s *site) server.HandlerFunc {
			return func(_ *server.Response, r *server.Request) (err error) {
				for err == nil && s.released.Err() == nil {
					err = r.Task().Sleep(dwell)
				}
				return err
			}
		},
		"dependency: an http.Handler": func(s *site) server.HandlerFunc {
			return std(func(http.ResponseWriter, *http.Request) { <-s.released.Done() })
		},
		"queue: Guard": func(s *site) server.HandlerFunc { return server.Guard(s.fullSemaphore(semaphore.Config{}))(hello) },
		"queue: GuardHTTP": func(s *site) server.HandlerFunc {
			return server.FromHTTP(server.GuardHTTP(s.fullSemaphore(semaphore.Config{}))(http.NotFoundHandler()))
		},
		"queue: GuardHTTP before a stream": func(s *site) server.HandlerFunc {
			return server.FromHTTP(server.GuardHTTP(s.fullSemaphore(semaphore.Config{}))(http.HandlerFunc(stdFlush)))
		},
		"client: upload":                    constant(loopUpload),
		"client: upload to an http.Handler": constant(std(stdUpload)),
		"client: download":                  constant(loopDownload),
		"client: download that was queued whole": constant(func(w *server.Response, _ *server.Request) error {
			return w.Bytes(200, "", make([]byte, beyondBuffers))
		}),
		"client: download of an http.Handler": constant(std(stdDownload)),
		"client: download of a file": func(s *site) server.HandlerFunc {
			path := filepath.Join(s.TempDir(), "large")
			s.Must(os.WriteFile(path, nil, 0o600))
			s.Must(os.Truncate(path, beyondBuffers))
			return std(func(w http.ResponseWriter, r *http.Request) { http.ServeFile(w, r, path) })
		},
		"compute: slices": func(s *site) server.HandlerFunc {
			return func(_ *server.Response, r *server.Request) (err error) {
				for err == nil && s.released.Err() == nil {
					err = r.Task().Checkpoint()
				}
				return err
			}
		},
		"compute: a pool": func(s *site) server.HandlerFunc {
			return offloadTo(s.newPool(scheduler.PoolConfig{Size: 1, CPU: true}), "", s.blockUntilReleased)
		},
		"stream: a loop handler": func(s *site) server.HandlerFunc { return s.streamUntilReleased },
		"stream: an http.Handler": func(s *site) server.HandlerFunc {
			return std(func(w http.ResponseWriter, r *http.Request) {
				stdFlush(w, r)
				<-s.released.Done()
			})
		},
		"stream: a long poll": func(s *site) server.HandlerFunc {
			return func(w *server.Response, r *server.Request) error {
				r.CancelOnDrain()
				return s.awaitRelease(w, r)
			}
		},
		"stream: a hijacked connection": constant(std(hijackUntilEOF)),
	} {
		t.Run(name, func(t *testing.T) {
			onOneDriver(t, func(s *site) {
				activity, _, _ := strings.Cut(name, ":")
				s.mux.Handle("/", handler(s))
				s.start()
				request, rest := getOf("/"), ""
				if strings.Contains(name, "upload") {
					request, rest = "POST / HTTP/1.1\r\nHost: test\r\nContent-Length: 2\r\n\r\na", "b"
				}
				c := s.dial(request)
				s.holdIn(activity)
				c.send(rest).reply()
				c.Close()
				s.wantSpent(activity)
			})
		})
	}
}

// holdIn releases the request once it has been in activity for long enough.
func (s *site) holdIn(activity string) {
	s.Helper()
	gauge := fmt.Sprintf(`rota_http_requests_waiting{route="/",activity=%q}`, activity)
	s.await(gauge, 1)
	time.Sleep(dwell)
	s.Eventually("it has waited", func() bool {
		for _, w := range s.snapshot().Processes[0].Workers {
			if w.Routes["/"].Waiting[activity].Longest > dwell+dwell/10 {
				return true
			}
		}
		return false
	})
	s.await(gauge, 1).want(s, map[string]float64{"rota_http_requests_waiting": 1})
	s.release()
}

func TestASlowHTTP2ClientGetsTheTime(t *testing.T) {
	for name, handler := range map[string]server.HandlerFunc{
		"upload": loopUpload, "upload to an http.Handler": std(stdUpload), "download": loopDownload, "download of an http.Handler": std(stdDownload),
	} {
		t.Run(name, func(t *testing.T) {
			onOneDriver(t, func(s *site) {
				s.mux.Handle("/", handler)
				s.start()
				body, feed := io.Pipe()
				context.AfterFunc(s.released, func() { feed.Close() })
				client := s.http2Client()
				go func() {
					if reply, err := client.Post(s.url("/"), "", body); err == nil {
						<-s.released.Done()
						reply.Body.Close()
					}
				}()
				s.holdIn("client")
				s.wantSpent("client")
			})
		})
	}
}

func TestTimeInAFullPoolIsQueueing(t *testing.T) {
	onOneDriver(t, func(s *site) {
		name := freshName()
		call := offloadTo(s.newPool(scheduler.PoolConfig{Name: name, Size: 1}), "", s.blockUntilReleased)
		s.mux.Handle("/first", call)
		s.mux.Handle("/", call)
		s.start()
		s.dial(getOf("/first"))
		s.await(fmt.Sprintf("rota_pool_running{pool=%q}", name), 1)
		s.dial(getOf("/"))
		s.await(`rota_http_requests_waiting{route="/",activity="queue"}`, 1)
		time.Sleep(dwell)
		s.release()
		s.wantSpent("queue")
	})
}

func TestAStallIsNotTakenForASlowDependency(t *testing.T) {
	onOneDriver(t, func(s *site) {
		s.mux.Handle("/", func(_ *server.Response, r *server.Request) error {
			r.Task().Loop().SetImmediate(func() { time.Sleep(dwell + dwell/10) })
			return r.Task().Sleep(time.Millisecond)
		})
		s.start()
		s.dial(getOf("/"))
		s.wantSpent("lag")
	})
}

func TestAHandlerThatHoldsTheLoopIsRunningAndTheNextOneLags(t *testing.T) {
	for activity, requests := range map[string]string{"running": getOf("/"), "lag": getOf("/first") + getOf("/?quick")} {
		t.Run(activity, func(t *testing.T) {
			onOneDriver(t, func(s *site) {
				hold := func(_ *server.Response, r *server.Request) error {
					if r.RawQuery() == "" {
						time.Sleep(dwell + dwell/10)
					}
					return nil
				}
				s.mux.Handle("/first", hold)
				s.mux.Handle("/", hold)
				s.start()
				s.dial(requests)
				s.wantSpent(activity)
			})
		})
	}
}
