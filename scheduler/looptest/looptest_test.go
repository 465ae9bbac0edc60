package looptest_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/testing/certs"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/scheduler/looptest"
	"github.com/rota/rota/semaphore"
	"github.com/rota/rota/server"
	"github.com/rota/rota/server/servertest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var errBoom = errors.New("boom")

// userTest stands in for a user's test, whose failures are under test here.
type userTest struct {
	testing.TB
	mu       sync.Mutex
	cleanups []func()
	failures []string
}

func (*userTest) Helper() {}

func (u *userTest) Cleanup(fn func()) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.cleanups = append(u.cleanups, fn)
}

func (u *userTest) Errorf(format string, args ...any) {
	u.failures = append(u.failures, fmt.Sprintf(format, args...))
}

func (u *userTest) end() (failures []string) {
	for _, cleanup := range slices.Backward(u.cleanups) {
		cleanup()
	}
	return u.failures
}

// wantLeaks ends the test, which must report these alone, each with its age and with a place in this file.
func (u *userTest) wantLeaks(leaks ...string) {
	u.TB.Helper()
	failures := u.end()
	matches := func(failure, leak string) bool {
		return regexp.MustCompile(`^leak: ` + leak + ` \d+.*, age \d.*\n.*\n.*looptest_test.go:\d+`).MatchString(failure)
	}
	if !slices.EqualFunc(failures, leaks, matches) {
		u.TB.Errorf("want %q, got:\n%s", leaks, strings.Join(failures, "\n"))
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func onPlainLoop(t *testing.T, test func(*userTest, *scheduler.Loop)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		test(&userTest{TB: t}, must(scheduler.New(scheduler.Config{Logger: slog.New(slog.DiscardHandler)})))
	})
}

func newSemaphore() *semaphore.Semaphore { return must(semaphore.New(semaphore.Config{Limit: 4})) }

func start(task *scheduler.Task, fn func(*scheduler.Task) error) *scheduler.Future[int] {
	return scheduler.Go(context.Background(), task.Loop(), func(t *scheduler.Task) (int, error) { return 0, fn(t) })
}

func TestEachLeakFailsTheTest(t *testing.T) {
	for name, c := range map[string]struct {
		want string
		leak func(*scheduler.Task)
	}{
		"timeout":      {"not stopped: timeout", func(t *scheduler.Task) { t.Loop().SetTimeout(time.Hour, func() {}) }},
		"unreferenced": {"not stopped: interval", func(t *scheduler.Task) { t.Loop().SetInterval(time.Hour, func() {}).Unref() }},
		"hold":         {"not released: hold", func(t *scheduler.Task) { t.Loop().Hold() }},
		"future":       {"not settled: future", func(t *scheduler.Task) { scheduler.NewFuture[int](t.Loop()) }},
		"collected future": {"not settled: future", func(t *scheduler.Task) {
			scheduler.NewFuture[int](t.Loop())
			runtime.GC()
			_ = t.Sleep(time.Minute)
		}},
		"Acquire":    {"not released: permit", func(t *scheduler.Task) { must(newSemaphore().Acquire(t, 1)) }},
		"TryAcquire": {"not released: permit", func(*scheduler.Task) { must(newSemaphore().TryAcquire(1)) }},
		"TryAcquire in a callback": {"not released: permit", func(t *scheduler.Task) {
			t.Loop().SetImmediate(func() { must(newSemaphore().TryAcquire(1)) })
		}},
		"AcquireFunc": {"not released: permit", func(t *scheduler.Task) {
			newSemaphore().AcquireFunc(context.Background(), t.Loop(), 1, func(*semaphore.Permit, error) {})
		}},
		"task": {"not finished: task", func(t *scheduler.Task) {
			start(t, func(t *scheduler.Task) error { return t.Sleep(time.Hour) })
		}},
		"failure": {`failed with "boom", and nobody observed it: task`, func(t *scheduler.Task) {
			start(t, func(*scheduler.Task) error { return errBoom })
		}},
		"panic": {`failed with "panic: boom", and nobody observed it: task`, func(t *scheduler.Task) {
			start(t, func(*scheduler.Task) error { panic("boom") })
		}},
	} {
		t.Run(name, func(t *testing.T) {
			onPlainLoop(t, func(u *userTest, loop *scheduler.Loop) {
				looptest.Run(u, loop, func(task *scheduler.Task) error { c.leak(task); return nil })
				u.wantLeaks(c.want)
			})
		})
	}
}

func TestCleanCodePasses(t *testing.T) {
	onPlainLoop(t, func(u *userTest, loop *scheduler.Loop) {
		sem := newSemaphore()
		looptest.Run(u, loop, func(task *scheduler.Task) error {
			defer loop.SetInterval(time.Millisecond, func() {}).Stop()
			time.AfterFunc(1500*time.Millisecond, must(sem.Acquire(task, 1)).Release) // after the loop has ended
			must(scheduler.Offload(task, func(context.Context) (*semaphore.Permit, error) { return sem.TryAcquire(1) }))
			failed := start(task, func(*scheduler.Task) error { return errBoom })
			must(start(task, func(t *scheduler.Task) error { return t.Sleep(time.Second) }).Timeout(time.Hour).Await(task))
			_, err := failed.Catch(func(error) (int, error) { return 0, nil }).Await(task)
			return err
		})
		u.wantLeaks()
	})
}

func TestRunReportsWhatElseGoesWrong(t *testing.T) {
	stuck := func(t *scheduler.Task) error {
		_, err := scheduler.Offload(t, func(context.Context) (int, error) { time.Sleep(time.Minute); return 0, nil })
		return err
	}
	for want, body := range map[string]func(*scheduler.Task) error{
		"task failed: boom":    func(*scheduler.Task) error { return errBoom },
		"Goexit outside":       func(t *scheduler.Task) error { t.Loop().NextTick(runtime.Goexit); return nil },
		"has not ended:\ntask": func(t *scheduler.Task) error { start(t, stuck); return nil },
	} {
		onPlainLoop(t, func(u *userTest, loop *scheduler.Loop) {
			looptest.Run(u, loop, body)
			if failures := u.end(); len(failures) == 0 || !strings.Contains(failures[0], want) {
				t.Errorf("got %q, want %q", failures, want)
			}
			time.Sleep(time.Minute)
		})
	}
}

func TestRunReportsALeakThatIsOlderThanIt(t *testing.T) {
	onPlainLoop(t, func(u *userTest, loop *scheduler.Loop) {
		loop.Hold()
		looptest.Run(u, loop, func(*scheduler.Task) error { return nil })
		if failures := u.end(); len(failures) != 1 || !strings.Contains(failures[0], "1 made before tracking began") {
			t.Errorf("got %q", failures)
		}
	})
}

func TestWatchReportsOnALoopThatIsStillRunning(t *testing.T) {
	onPlainLoop(t, func(u *userTest, loop *scheduler.Loop) {
		looptest.Watch(u, loop)
		looptest.Watch(u, loop)
		loop.SetTimeout(time.Minute, func() {})
		var running sync.WaitGroup
		running.Go(func() { _ = loop.Run(context.Background()) })
		u.wantLeaks("not stopped: timeout")
		running.Wait()
	})
}

func TestStopDoesNotHideConnections(t *testing.T) {
	t.Parallel()
	for name, leaks := range map[string][]string{
		"closed": nil,
		"leaked": {"not closed: listener", "not closed: connection", "not closed: connection"},
	} {
		t.Run(name, func(t *testing.T) {
			rig.Each(t, func(r *rig.Rig) {
				u, loop := &userTest{TB: r}, must(reactor.New(reactor.Config{Driver: reactor.Driver(r.Driver), Logger: r.Logger}))
				looptest.Run(u, loop, func(task *scheduler.Task) error {
					accepted, settle := scheduler.NewFuture[int](loop.Loop)
					ln := must(loop.Listen(servertest.AnyPort, func(*reactor.Conn) reactor.Handler { settle(0, nil); return nil }))
					conn := must(loop.Dial(task.Context(), ln.Addr().String(), nil).Await(task))
					if must(accepted.Await(task)); leaks != nil {
						return nil
					}
					conn.Close()
					return ln.Close()
				})
				u.wantLeaks(leaks...)
			})
		})
	}
}

// serve has two watched workers answer requests over HTTP/1 and HTTP/2, and leaves the clients' connections open.
func serve(u *userTest, r *rig.Rig, h server.Handler, paths ...string) {
	srv := server.New(server.Config{
		Mode: cluster.WorkerMode, Workers: 2, Driver: reactor.Driver(r.Driver), Logger: r.Logger,
		OnStart: func(_ *scheduler.Task, w *cluster.Worker) error {
			looptest.Watch(u, w.Loop())
			return nil
		},
	})
	cert := certs.New(r, "localhost")
	plain, secure := srv.HTTP(servertest.AnyPort, h), srv.HTTPS(servertest.AnyPort, h, cert.Server())
	servertest.Start(u, srv)
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: cert.Client(), ForceAttemptHTTP2: true}}
	r.Cleanup(client.CloseIdleConnections)
	for _, site := range []string{"http://" + plain.Addr().String(), "https://" + secure.Addr().String()} {
		for _, path := range paths {
			response, err := client.Post(site+path, "text/plain", strings.NewReader("body"))
			r.Must(err)
			must(io.Copy(io.Discard, response.Body))
			if response.Body.Close(); response.StatusCode != http.StatusOK {
				r.Errorf("%s%s: %s", site, path, response.Status)
			}
		}
	}
}

func dialUpstream(upstream string, then func(*reactor.Conn)) server.HandlerFunc {
	return func(w *server.Response, r *server.Request) error {
		then(must(r.Worker().Loop().Dial(r.Context(), upstream, nil).Await(r.Task())))
		return w.Text(http.StatusOK, "dialled")
	}
}

func newUpstream(t testing.TB) string {
	return strings.TrimPrefix(servertest.HTTP(t, server.NewMux()).URL, "http://")
}

func TestCleanServerPasses(t *testing.T) {
	t.Parallel()
	rig.Real(t, func(r *rig.Rig) {
		u, mux := &userTest{TB: r}, server.NewMux()
		mux.Handle("/dial", server.Guard(newSemaphore())(dialUpstream(newUpstream(r), (*reactor.Conn).Close)))
		mux.Mount("/std", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { must(io.Copy(w, r.Body)) }))
		serve(u, r, mux, slices.Repeat([]string{"/dial", "/std"}, 10)...)
		u.wantLeaks()
	})
}

func TestHandlersLeaksOutliveAGracefulStop(t *testing.T) {
	t.Parallel()
	rig.Real(t, func(r *rig.Rig) {
		u := &userTest{TB: r}
		var once sync.Once
		serve(u, r, dialUpstream(newUpstream(r), func(c *reactor.Conn) {
			leak := false
			if once.Do(func() { leak = true }); !leak {
				c.Close()
				return
			}
			c.Loop().SetInterval(time.Hour, func() {})
			must(newSemaphore().TryAcquire(1))
			scheduler.NewFuture[int](c.Loop().Loop)
		}), "/")
		u.wantLeaks("not closed: connection", "not stopped: interval", "not released: permit", "not settled: future")
	})
}
