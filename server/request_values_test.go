package server_test

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
	"weak"

	"github.com/rota/rota/backpressure"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/semaphore"
	"github.com/rota/rota/server"
)

// journey takes a request along every way that work can go, and logs at each stop whose it should be.
type journey struct {
	w      *server.Response
	r      *server.Request
	t      *scheduler.Task
	loop   *scheduler.Loop
	owner  string
	shared *crossroads
}

// crossroads is where requests meet, and wake each other.
type crossroads struct {
	log    *slog.Logger
	sem    *semaphore.Semaphore
	topics *server.Topics
	beat   *scheduler.Future[bool] // made by one request, for all that come before it settles
}

var journeyLegs = []func(*journey) error{
	func(j *journey) error { return j.t.Sleep(time.Millisecond) },
	func(j *journey) error { return j.t.Yield() },
	func(j *journey) error { return j.callback(j.loop.NextTick) },
	func(j *journey) error { return j.callback(j.loop.QueueMicrotask) },
	func(j *journey) error { return j.callback(func(fn func()) { j.loop.SetTimeout(0, fn) }) },
	func(j *journey) error { return j.callback(func(fn func()) { j.loop.SetImmediate(fn) }) },
	func(j *journey) error { return j.callback(func(fn func()) { j.sharedFuture().Finally(fn) }) },
	func(j *journey) error { _, err := j.sharedFuture().Await(j.t); return err },
	(*journey).holdPermit, (*journey).permitInCallback, (*journey).offload, (*journey).pipeline,
}

func (j *journey) note(ctx context.Context) { j.shared.log.InfoContext(ctx, "stop", "owner", j.owner) }

func (j *journey) noteTask(t *scheduler.Task) {
	j.note(t.Context())
	j.note(j.loop.Context())
}

func (j *journey) callback(schedule func(func())) error {
	called, settle := scheduler.NewFuture[bool](j.loop)
	schedule(func() { j.note(j.loop.Context()); settle(true, nil) })
	_, err := called.Await(j.t)
	return err
}

func (j *journey) sharedFuture() *scheduler.Future[bool] {
	if j.shared.beat == nil {
		var settle func(bool, error)
		j.shared.beat, settle = scheduler.NewFuture[bool](j.loop)
		j.loop.SetTimeout(2*time.Millisecond, func() { j.shared.beat = nil; settle(true, nil) })
	}
	return j.shared.beat
}

func (j *journey) holdPermit() error {
	permit, err := j.shared.sem.Acquire(j.t, 1)
	defer permit.Release()
	j.noteTask(j.t)
	return errors.Join(err, j.t.Sleep(time.Millisecond))
}

func (j *journey) permitInCallback() error {
	return j.callback(func(fn func()) {
		j.shared.sem.AcquireFunc(j.t.Context(), j.loop, 1, func(p *semaphore.Permit, _ error) { p.Release(); fn() })
	})
}

func (j *journey) offload() error {
	_, err := scheduler.Offload(j.t, func(ctx context.Context) (bool, error) { j.note(ctx); return true, nil })
	return err
}

func (j *journey) pipeline() error {
	mapped := backpressure.Map(j.t, j.r.Source(), 2, func(t *scheduler.Task, p []byte) (int, error) {
		defer j.noteTask(t)
		return len(p), t.Sleep(0)
	})
	staged := backpressure.Transform(j.t, mapped, backpressure.Stage[int, int]{
		Each: func(t *scheduler.Task, n int, emit func(int) error) error { j.noteTask(t); return emit(n) },
	})
	return backpressure.Pipe(j.t, staged, backpressure.SinkFunc[int](func(t *scheduler.Task, _ int) error { j.noteTask(t); return nil }))
}

var journeyEnds = []func(*journey) error{
	func(*journey) error { return errors.New("broken") },
	func(j *journey) error {
		return server.FromHTTP(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { j.note(r.Context()) }))(j.w, j.r)
	},
	func(j *journey) error {
		stream, err := j.w.Events()
		if err != nil {
			return err
		}
		defer j.noteTask(j.t)
		return errors.Join(stream.Subscribe(j.shared.topics, "all"), j.shared.topics.Publish("all", nil), j.t.Sleep(time.Millisecond))
	},
}

func (c *crossroads) serve(w *server.Response, r *server.Request) error {
	j := &journey{w, r, r.Task(), r.Task().Loop(), r.Path(), c}
	signIn(r.Context(), j.owner)
	order := rand.New(rand.NewPCG(0, uint64(crc32.ChecksumIEEE([]byte(j.owner)))))
	for _, leg := range order.Perm(len(journeyLegs)) {
		if err := journeyLegs[leg](j); err != nil {
			return server.Error(http.StatusTeapot, err.Error())
		}
		j.noteTask(j.t)
	}
	return journeyEnds[order.IntN(len(journeyEnds))](j)
}

func TestInterleavedRequestsLogOnlyTheirOwnValues(t *testing.T) {
	const connections, depth = 8, 6
	h2Each(t, server.Config{MaxLag: time.Hour}, func(s *h2Site) {
		sem, err := semaphore.New(semaphore.Config{Limit: 2, Queue: 1000, Timeout: rig.Patience})
		s.Must(err)
		topics, err := server.NewTopics(server.TopicsConfig{})
		s.Must(err)
		shared := &crossroads{log: slog.New(server.NewLogHandler(s.Logger.Handler())), sem: sem, topics: topics}
		s.use(server.AccessLog(nil))
		s.handle("/named/", server.AssignRequestID(shared.serve))
		s.handle("/nameless/", shared.serve)
		pathOf := func(proto, conn, i int) string {
			return fmt.Sprintf("/%s/%d-%d-%d", []string{"named", "named", "nameless"}[i%3], proto, conn, i)
		}

		var streams sync.WaitGroup
		var wires []*httpWire
		for conn := range connections {
			var pipelined string
			for i := range depth {
				path := pathOf(1, conn, i)
				pipelined += httpHead("POST "+path, idField(path), httpLength(1)) + "x"
				request := s.request(http.MethodPost, pathOf(2, conn, i), strings.NewReader("x"))
				request.Header.Set("X-Request-Id", request.URL.Path)
				streams.Go(func() {
					if response, err := s.client.Do(request); err == nil { // or its access line is missed below
						_, _ = io.Copy(io.Discard, response.Body)
						response.Body.Close()
					}
				})
			}
			wires = append(wires, s.dialTo(s.plain.Addr()).send(pipelined))
		}
		for _, c := range slices.Repeat(wires, depth) {
			c.reply()
		}
		streams.Wait()
		s.onLoop(func() {}) // the last line follows its response

		const requests = 2 * connections * depth
		s.equal("access lines", len(s.linesWith("msg=request")), requests)
		s.equal("journeys that failed", len(s.linesWith("status=418")), 0)
		s.equal("every stop was logged", len(s.linesWith("msg=stop")) >= requests*3*len(journeyLegs), true)
		for _, line := range s.linesWith("=/name") {
			want := line["owner"] + line["path"]
			if strings.HasPrefix(want, "/nameless/") {
				want = ""
			}
			if line["request_id"] != want || line["user"] != want {
				s.Fatalf("a line has the wrong request's values: %v", line)
			}
		}
	})
}

// inTurn serves one request for each step, with its number as the id.
func (s *httpSite) inTurn(steps ...func(*server.Request) error) {
	s.Helper()
	s.handle("/{step}", server.AssignRequestID(func(_ *server.Response, r *server.Request) error {
		return steps[r.PathValue("step")[0]-'0'](r)
	}))
	for i := range steps {
		s.dial(httpHead(fmt.Sprint("GET /", i), idField(fmt.Sprint(i)))).want(http.StatusOK, "")
	}
}

func TestSharedConnectionsCallbacksBelongToNoRequest(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		var upstream *reactor.Conn
		ids := make(chan string, 1)
		s.inTurn(func(r *server.Request) (err error) {
			var seen string
			upstream, err = r.Worker().Loop().Dial(r.Context(), s.ln.Addr().String(), reactor.Funcs{
				Data:  func(c *reactor.Conn, _ []byte) { seen += server.RequestID(c.Loop().Context()) },
				Close: func(c *reactor.Conn, _ error) { ids <- seen + server.RequestID(c.Loop().Context()) },
			}).Await(r.Task())
			return err
		}, func(r *server.Request) error {
			_, err := upstream.Write([]byte(httpHead("GET /hello")))
			return errors.Join(err, r.Task().Yield())
		}, func(*server.Request) error {
			upstream.Abort(nil)
			return nil
		})
		s.equal("ids", rig.Receive(s, ids), "")
	})
}

func TestSharedBuffersDrainBelongsToItsProducerNotItsReader(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		var queue *backpressure.Buffer[int]
		ids := make(chan string, 1)
		s.inTurn(func(r *server.Request) (err error) {
			loop := r.Task().Loop()
			if queue, err = backpressure.NewBuffer[int](loop, backpressure.Watermarks{High: 1}); err != nil {
				return err
			}
			queue.OnDrain(func() { ids <- server.RequestID(loop.Context()) })
			_, err = queue.Write(1)
			return err
		}, func(r *server.Request) error {
			_, err := queue.Next(r.Task())
			return err
		})
		s.equal("id", rig.Receive(s, ids), "0")
	})
}

func TestWorkerDoesNotKeepTheValuesOfItsFirstMountedRequest(t *testing.T) {
	type key struct{}
	rig.Real(t, func(r *rig.Rig) {
		s, values := httpStart(r, server.Config{}, "127.0.0.1:0", nil), make(chan weak.Pointer[[64]byte], 1)
		s.stdMount(stdSay("ok"), func(next server.HandlerFunc) server.HandlerFunc {
			return func(w *server.Response, r *server.Request) error {
				value := new([64]byte)
				values <- weak.Make(value)
				return r.Task().With(context.WithValue(r.Context(), key{}, value), func() error { return next(w, r) })
			}
		})
		s.dial(stdGet).want(http.StatusOK, "ok")
		first := rig.Receive(s, values)
		s.Eventually("the value is collected", func() bool { runtime.GC(); return first.Value() == nil })
	})
}
