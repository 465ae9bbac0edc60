package e2e

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"runtime"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/rota/rota/backpressure"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/server"
)

// order is what a request asks for, in its fields.
type order struct {
	key  uint64
	size int
	nap  time.Duration
}

func orderIn(field func(string) string) (o order) {
	// What is missing or malformed is zero, and its client sees a wrong answer.
	o.key, _ = strconv.ParseUint(field("Key"), 10, 64)
	o.size, _ = strconv.Atoi(field("Size"))
	o.nap, _ = time.ParseDuration(field("Nap"))
	return o
}

func (o order) payload() []byte { return payload(o.key, o.size) }

type route = func(w *server.Response, r *server.Request, o order) error

func (s *site) addRoutes() {
	add := func(pattern string, h route, middleware ...server.Middleware) {
		s.mux.With(middleware...).Handle(pattern, func(w *server.Response, r *server.Request) error {
			defer s.enter(r.Method(), r.Header("Key"))()
			w.Header().Set("Remote", r.RemoteAddr().String())
			return h(w, r, orderIn(r.Header))
		})
	}
	add("/bytes", sendWhole)
	add("/ignore", sendWhole)
	add("/stream", func(w *server.Response, r *server.Request, o order) error { return s.stream(w, o, r.Task().Sleep) })
	add("/guarded", s.offload, server.Guard(s.sem))
	add("/deadline", s.outstay, server.Timeout(5*time.Millisecond))
	add("/sliced", sendSliced)
	add("/stall", func(w *server.Response, r *server.Request, o order) error {
		s.block(o.nap)
		return sendWhole(w, r, o)
	})
	add("/work", func(w *server.Response, r *server.Request, o order) error {
		s.block(4 * time.Millisecond) // on a virtual clock, that is how a loop is busy
		w.Header().Set("Worker", strconv.Itoa(r.Worker().ID()))
		return sendWhole(w, r, o)
	})
	add("/echo", func(w *server.Response, r *server.Request, _ order) error {
		body, err := r.BorrowBody()
		return sendUnless(err, w, body)
	})
	add("/shared", func(w *server.Response, r *server.Request, _ order) error {
		shared := r.SharedBody()
		body, err := scheduler.Offload(r.Task(), func(context.Context) ([]byte, error) { return io.ReadAll(shared) })
		return sendUnless(err, w, body)
	})
	add("/pipe", func(w *server.Response, r *server.Request, _ order) error {
		return backpressure.Pipe(r.Task(), r.Source(), w.Sink())
	})
	add("/panic", func(*server.Response, *server.Request, order) error {
		s.crash()
		return nil
	})
	add("/goexit", func(*server.Response, *server.Request, order) error {
		s.crashes.Add(1)
		runtime.Goexit()
		return nil
	})
	add("/halfway", func(w *server.Response, _ *server.Request, o order) error {
		_, err := w.Write(o.payload())
		return errors.Join(err, errors.New(deliberate))
	})
	add("/events", s.publish)
	s.mux.Mount("/std/", s.stdRoutes())
}

func sendWhole(w *server.Response, _ *server.Request, o order) error {
	return sendUnless(nil, w, o.payload())
}

func sendUnless(err error, w *server.Response, body []byte) error {
	if err != nil {
		return err
	}
	return w.Bytes(http.StatusOK, "application/octet-stream", body)
}

func sendSliced(w *server.Response, r *server.Request, o order) error {
	for range 3 {
		time.Sleep(300 * time.Microsecond) // stands for computing
		if err := r.Task().Checkpoint(); err != nil {
			return err
		}
	}
	return sendWhole(w, r, o)
}

func (s *site) stream(w io.Writer, o order, sleep func(time.Duration) error) error {
	random, all := rand.New(rand.NewPCG(o.key, 0)), o.payload()
	for sent := 0; sent < len(all); {
		n, err := w.Write(all[sent:][:min(1+upTo(random, 200<<10), len(all)-sent)])
		if err == nil && oneIn(random, 8) {
			err = sleep(time.Millisecond)
		}
		if err != nil {
			return err
		}
		sent += n
		// While a loop is held up, a goroutine may write as far ahead as Watermarks.Max.
		if _, onLoop := w.(*server.Response); onLoop || !s.heldUp.Load() {
			s.produced(o.key, sent)
		}
	}
	return nil
}

// block holds up the calling loop.
func (s *site) block(d time.Duration) {
	s.heldUp.Store(true)
	time.Sleep(d)
}

func (s *site) offload(w *server.Response, r *server.Request, o order) error {
	s.require(s.sem.Stats().InUse <= permits, "%d permits are held", s.sem.Stats().InUse)
	return sendUnless(s.work(r, func(context.Context) {}), w, o.payload())
}

func (s *site) outstay(_ *server.Response, r *server.Request, _ order) error {
	return errors.Join(s.work(r, func(ctx context.Context) { <-ctx.Done() }), r.Task().Err())
}

// work checks that Offload outlasts its function, even when cancelled.
func (s *site) work(r *server.Request, begin func(context.Context)) error {
	var running atomic.Bool
	defer func() { s.require(!running.Load(), "Offload returned before its function") }()
	return r.Task().Offload(func(ctx context.Context) error {
		running.Store(true)
		defer running.Store(false)
		begin(ctx)
		time.Sleep(20 * time.Millisecond)
		return nil
	})
}

// publish counts up to the order's size, on a topic of the request's own.
func (s *site) publish(w *server.Response, r *server.Request, o order) error {
	// A gateway may send a GET again, while the handler of its first attempt is still publishing.
	topic := r.Header("Key") + "-" + strconv.FormatInt(s.publishers.Add(1), 10)
	events, err := w.Events()
	if err == nil {
		err = events.Subscribe(s.topics, topic)
	}
	for i := 0; i < o.size && err == nil; i++ {
		err = errors.Join(s.topics.Publish(topic, strconv.AppendInt(nil, int64(i), 10)), r.Task().Sleep(time.Duration(i%3)*time.Millisecond))
	}
	if err != nil {
		return err
	}
	return events.Wait()
}

func (s *site) stdRoutes() http.Handler {
	mux := http.NewServeMux()
	add := func(pattern string, h func(w http.ResponseWriter, r *http.Request, o order) error) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			defer s.enter(r.Method, r.Header.Get("Key"))()
			w.Header().Set("Remote", r.RemoteAddr)
			if h(w, r, orderIn(r.Header.Get)) != nil {
				panic(http.ErrAbortHandler)
			}
		})
	}
	add("/std/stream", func(w http.ResponseWriter, _ *http.Request, o order) error {
		return s.stream(w, o, func(d time.Duration) error {
			time.Sleep(d)
			return http.NewResponseController(w).Flush()
		})
	})
	add("/std/echo", func(w http.ResponseWriter, r *http.Request, _ order) error {
		body, err := io.ReadAll(r.Body)
		if err == nil {
			_, err = w.Write(body)
		}
		return err
	})
	add("/std/panic", func(http.ResponseWriter, *http.Request, order) error {
		s.crash()
		return nil
	})
	return mux
}
