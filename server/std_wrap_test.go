package server_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/loop/budget"
	"github.com/rota/rota/internal/testing/origin"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/server"
)

type around = func(w http.ResponseWriter, r *http.Request, next http.Handler)

func wrapping(fn around) server.Middleware {
	return server.FromHTTPMiddleware(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fn(w, r, next) })
	})
}

// watchedWriter counts what passes through it.
type watchedWriter struct {
	http.ResponseWriter
	status, bytes int
}

func (w *watchedWriter) WriteHeader(status int) {
	w.status = status
	w.Header().Set("Watched", "1")
	w.ResponseWriter.WriteHeader(status)
}

func (w *watchedWriter) Write(p []byte) (int, error) {
	w.bytes += len(p)
	return w.ResponseWriter.Write(p)
}

func (w *watchedWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// watch wraps every route, and returns the status and the size of each response as its middleware saw them.
func (s *httpSite) watch() <-chan string {
	seen := make(chan string, 16)
	s.use(wrapping(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		watched := &watchedWriter{ResponseWriter: w}
		defer func() { seen <- fmt.Sprint(watched.status, watched.bytes) }()
		next.ServeHTTP(watched, r)
	}))
	return seen
}

func TestWrappedHandlerSeesWhatMiddlewareChanged(t *testing.T) {
	type user struct{}
	httpEach(t, server.Config{}, func(s *httpSite) {
		s.use(wrapping(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			r = r.Clone(context.WithValue(r.Context(), user{}, "ada"))
			r.Method, r.Host, r.RemoteAddr, r.URL.Path, r.URL.RawQuery = "PUT", "other", "192.0.2.7", "/a b", "q=1 2\r\n"
			r.Header.Set("Added", "yes\r\nno")
			r.Header.Del("Secret")
			r.Body = io.NopCloser(io.MultiReader(r.Body, strings.NewReader(" and more")))
			w.Header().Set("Kept", "1")
			w.Header().Set("Dropped", "1")
			next.ServeHTTP(w, r)
		}))
		s.handle("POST /items/{id}", func(w *server.Response, r *server.Request) error {
			body, err := r.ReadBody()
			w.Header().Del("Dropped")
			return w.Text(http.StatusCreated, fmt.Sprintln(r.Context().Value(user{}), r.Method(), r.Host(), r.RemoteAddr(), r.EscapedPath(), r.RawQuery(),
				r.PathValue("id"), r.Pattern(), r.Header("added"), r.Header("Secret") == "", string(body), err, w.Header().Get("Kept")))
		})
		c := s.dial(httpHead("POST /items/7", "Secret: 1", httpLength(4)) + "some")
		header := c.want(201, "ada PUT other 192.0.2.7:0 /a%20b q=1%202%0D%0A 7 POST /items/{id} yes  no true some and more <nil> 1\n").Header
		s.equal("fields", fmt.Sprint(header["Kept"], header["Dropped"], header["Content-Type"]), "[1] [] [text/plain; charset=utf-8]")
	})
}

func TestWrappedMuxRoutesTheChangedPath(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		mux := server.NewMux()
		mux.Handle("/{name}", func(w *server.Response, r *server.Request) error { return w.Text(200, r.PathValue("name")) })
		strip := server.FromHTTPMiddleware(func(next http.Handler) http.Handler { return http.StripPrefix("/v1", next) })
		s := httpStart(r, server.Config{}, "127.0.0.1:0", server.AccessLog(nil)(strip(mux.Serve)))
		s.dial(httpHead("GET /v1/ada")).want(200, "ada")
		s.AwaitLog("route=/{name}")
	})
}

func TestEveryKindOfResponsePassesThroughTheMiddlewaresWriter(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		seen := s.watch()
		s.handle("/teapot", func(*server.Response, *server.Request) error { return server.Error(418, "short") })
		s.handle("/panic", func(*server.Response, *server.Request) error { panic("on the loop") })
		s.handle("/stream", func(w *server.Response, _ *server.Request) error {
			if err := w.Inform(http.StatusEarlyHints); err != nil {
				return err
			}
			_, err := w.WriteString("streamed")
			w.Trailer().Set("Sum", "1")
			return err
		})
		s.handle("/std", server.FromHTTP(http.HandlerFunc(stdEcho)))
		c := s.dial("")
		for _, want := range []struct {
			request string
			status  int
			body    string
		}{
			{httpHead("GET /hello"), 200, "hello"},
			{httpPost("/echo", httpPayload()), 200, httpPayload()},
			{httpPost("/std", httpPayload()[:100_000]), 200, httpPayload()[:100_000]},
			{httpHead("GET /teapot"), 418, "short\n"},
			{httpHead("GET /missing"), 404, "Not Found\n"},
			{httpHead("GET /panic"), 500, "Internal Server Error\n"},
		} {
			s.equal("Watched", c.send(want.request).want(want.status, want.body).Header.Get("Watched"), "1")
			s.equal("the middleware saw", rig.Receive(s, seen), fmt.Sprint(want.status, len(want.body)))
		}
		s.AwaitLog("on the loop")
		s.equal("interim", c.send(httpHead("GET /stream")).head().StatusCode, 103)
		s.equal("trailer", c.want(200, "streamed").Trailer.Get("Sum"), "1")
		s.equal("HEAD has a length", strings.Contains(c.send(httpHead("HEAD /hello")).rawHead(), "Content-Length: 5\r\n"), true)
		c.wantAlive()
	})
}

func TestWrappedOutputLeavesWhenTheHandlerAwaits(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		s.watch()
		g := s.gate()
		s.handle("/whole", func(w *server.Response, r *server.Request) error { return errors.Join(httpHello(w, r), g.wait(r)) })
		s.handle("/part", func(w *server.Response, r *server.Request) error {
			_, err := w.WriteString("part")
			return errors.Join(err, g.wait(r))
		})
		s.dial(httpHead("GET /whole")).want(200, "hello")
		s.wantNext(s.dial(httpHead("GET /part")).head().Body, "part")
		g.open()
	})
}

func TestResponsesCanBeDecodedBehindMiddlewareThatEncodesThem(t *testing.T) {
	passes := wrapping(func(w http.ResponseWriter, r *http.Request, next http.Handler) { next.ServeHTTP(w, r) })
	long := strings.Repeat("long", 5000)
	encodes := server.FromHTTPMiddleware(origin.GzipAll)
	hidesHeader := server.FromHTTPMiddleware(func(next http.Handler) http.Handler { return http.TimeoutHandler(next, rig.Patience, "") })
	for name, chain := range map[string][]server.Middleware{"alone": {encodes}, "around another": {encodes, passes}, "around a buffer": {encodes, hidesHeader}} {
		t.Run(name, func(t *testing.T) {
			httpEach(t, server.Config{}, func(s *httpSite) {
				s.use(chain...)
				s.handle("/long", func(w *server.Response, _ *server.Request) error { return w.Text(200, long) })
				s.handle("/goes-on", func(w *server.Response, r *server.Request) error {
					return errors.Join(httpHello(w, r), r.Task().Offload(func(context.Context) error { return nil }))
				})
				client := s.client()
				for path, want := range map[string]string{"/missing": "Not Found\n", "/long": long, "/goes-on": "hello"} {
					s.equal(path, s.do(client, s.request("GET", path, nil)).text, want)
				}
			})
		})
	}
}

func TestErrorDropsAnEncodingThatNoWriterApplies(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		s.use(wrapping(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			w.Header().Set("Content-Encoding", "gzip") // as for files that are stored compressed
			next.ServeHTTP(w, r)
		}))
		s.equal("encoding", s.dial(httpHead("GET /missing")).want(404, "Not Found\n").Header.Get("Content-Encoding"), "")
	})
}

func TestCutResponseStaysCutThoughMiddlewareRecoversOrBuffers(t *testing.T) {
	for name, middleware := range map[string]around{
		"recovers": func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			defer func() { _ = recover() }()
			next.ServeHTTP(w, r)
		},
		"buffers on another goroutine": func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			http.TimeoutHandler(next, time.Hour, "").ServeHTTP(w, r)
		},
	} {
		t.Run(name, func(t *testing.T) {
			httpEach(t, server.Config{}, func(s *httpSite) {
				s.use(wrapping(middleware))
				s.handle("/cut", func(w *server.Response, _ *server.Request) error {
					_, _ = w.WriteString("half")
					return errors.New("broke off")
				})
				response, err := s.client().Get("http://test/cut")
				if err == nil {
					defer response.Body.Close()
					_, err = io.ReadAll(response.Body)
				}
				s.equal("looks whole", err == nil, false)
				s.AwaitLog("broke off")
			})
		})
	}
}

func TestMiddlewareMayCallNextNeverTwiceLateOrWithAnotherContext(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		answered, late := make(chan struct{}), make(chan string, 1)
		s.use(wrapping(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			switch r.URL.RawQuery {
			case "never":
				http.Error(w, "no", http.StatusForbidden)
			case "panic":
				panic("in middleware")
			case "twice":
				next.ServeHTTP(httptest.NewRecorder(), r)
				next.ServeHTTP(w, r)
			case "late":
				go func() {
					<-answered
					kept := httptest.NewRecorder()
					next.ServeHTTP(w, r)
					next.ServeHTTP(kept, r.WithContext(context.WithoutCancel(r.Context())))
					late <- kept.Body.String()
				}()
			default:
				next.ServeHTTP(struct{ http.ResponseWriter }{w}, r.WithContext(context.Background()))
			}
		}))
		c := s.dial(httpHead("GET /hello?never"))
		c.want(403, "no\n")
		c.send(httpHead("GET /hello?twice")).want(200, "hello")
		c.send(httpHead("GET /hello?late")).want(200, "")
		c.wantAlive()
		close(answered)
		s.equal("the late call's body", rig.Receive(s, late), "hello")
		c.wantAlive()
		c.send(httpHead("GET /hello?panic")).want(500, "Internal Server Error\n")
	})
}

type panickingWriter struct{ http.ResponseWriter }

func (panickingWriter) Write([]byte) (int, error) { panic("in the writer") }

func (s *httpSite) handleEndless() (written *atomic.Int64, ended <-chan error) {
	written, result := new(atomic.Int64), make(chan error, 1)
	s.handle("/endless", func(w *server.Response, _ *server.Request) (err error) {
		for ; err == nil; written.Add(10_000) {
			_, err = w.WriteString(httpPayload()[:10_000])
		}
		result <- err
		return err
	})
	return written, result
}

func TestPanicInTheMiddlewaresWriterEndsTheHandler(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		s.use(wrapping(func(w http.ResponseWriter, r *http.Request, next http.Handler) { next.ServeHTTP(panickingWriter{w}, r) }))
		_, ended := s.handleEndless()
		s.dial(httpHead("GET /endless")).want(500, "Internal Server Error\n")
		s.equal("the handler was told", rig.Receive(s, ended) != nil, true)
	})
}

func TestSlowClientSlowsAWrappedHandlerAndItsLeavingFreesAll(t *testing.T) {
	httpVirtual(t, server.Config{}, func(s *httpSite) {
		before, seen := budget.Used(), s.watch()
		written, ended := s.handleEndless()
		c := s.dial(httpHead("GET /endless"))
		time.Sleep(5 * time.Second)
		s.equal("ran ahead by under 1 MiB", written.Load() < 1<<20, true)
		s.equal("counted", budget.Used() > before+128<<10, true)
		s.Reset(c.Client)
		s.equal("the handler was told", rig.Receive(s, ended) != nil, true)
		rig.Receive(s, seen)
		s.Eventually("the memory is given back", func() bool { return budget.Used() <= before })
		s.wantNoFailureLogged()
	})
}

func TestHalfCloseSparesAWrappedHandlerButDeadlinesAndResetsDoNot(t *testing.T) {
	httpVirtual(t, server.Config{}, func(s *httpSite) {
		s.use(wrapping(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			ctx, cancel := context.WithTimeout(r.Context(), time.Minute/2)
			defer cancel()
			next.ServeHTTP(w, r.WithContext(ctx))
		}))
		ended := make(chan error, 1)
		s.handle("/sleep", func(w *server.Response, r *server.Request) error {
			d, _ := time.ParseDuration(r.RawQuery())
			err := r.Task().Sleep(d)
			ended <- err
			return w.Text(200, fmt.Sprint(err))
		})
		for query, want := range map[string]error{"1s": nil, "1h": context.DeadlineExceeded} {
			c := s.dial(httpHead("GET /sleep?" + query))
			s.Must(c.CloseWrite())
			c.want(200, fmt.Sprint(want))
			s.wantErr(rig.Receive(s, ended), want)
		}
		c := s.dial(httpHead("GET /sleep?1h"))
		time.Sleep(time.Second)
		s.Reset(c.Client)
		s.wantErr(rig.Receive(s, ended), context.Canceled)
	})
}

func TestTimeoutsOnEitherSideOfMiddlewareAnswer503(t *testing.T) {
	passes := wrapping(func(w http.ResponseWriter, r *http.Request, next http.Handler) { next.ServeHTTP(w, r) })
	for name, chain := range map[string][]server.Middleware{
		"outside":  {server.Timeout(time.Second), passes},
		"inside":   {passes, server.Timeout(time.Second)},
		"net/http": {server.FromHTTPMiddleware(func(next http.Handler) http.Handler { return http.TimeoutHandler(next, time.Second, "") })},
	} {
		t.Run(name, func(t *testing.T) {
			httpVirtual(t, server.Config{}, func(s *httpSite) {
				s.use(chain...)
				s.handle("/heeds", func(_ *server.Response, r *server.Request) error { return r.Task().Sleep(time.Hour) })
				s.handle("/ignores", func(w *server.Response, r *server.Request) error {
					_ = r.Task().With(context.Background(), func() error { return r.Task().Sleep(3 * time.Second) })
					return httpHello(w, r)
				})
				for _, path := range []string{"/heeds", "/ignores"} {
					began := time.Now()
					s.equal(path, s.dial(httpHead("GET "+path)).reply().StatusCode, 503)
					s.equal("in time", time.Since(began) < 2*time.Second, true)
				}
				time.Sleep(3 * time.Second)
			})
		})
	}
}

func TestWrappedBodyKeepsItsLimitsAndTrailers(t *testing.T) {
	httpVirtual(t, server.Config{BodyTimeout: time.Second}, func(s *httpSite) {
		s.use(server.FromHTTPMiddleware(func(next http.Handler) http.Handler { return http.MaxBytesHandler(next, 10) }))
		s.handle("/trailer", func(w *server.Response, r *server.Request) error {
			body, err := r.ReadBody()
			return w.Text(200, fmt.Sprintln(r.ContentLength(), string(body), err, r.Trailers()))
		})
		s.dial(httpHead("GET /trailer")).want(200, "0  <nil> map[]\n")
		s.dial(httpHead("POST /trailer", httpChunked)+httpChunk("abc")+"0\r\nSum: 1\r\n\r\n").want(200, "-1 abc <nil> map[Sum:[1]]\n")
		s.dial(httpPost("/echo", "more than ten bytes")).want(413, "the request's body is larger than 10 bytes\n")
		s.equal("slow", s.dial(httpHead("POST /echo", httpLength(5))).reply().StatusCode, 408)
		c := s.dial(httpHead("POST /echo", httpLength(5)) + "ab")
		s.Must(c.CloseWrite())
		s.equal("cut short", c.reply().StatusCode, 400)
		s.wantNoFailureLogged()
	})
}

func (s *httpSite) handleSubscribers(topics *server.Topics) <-chan error {
	ended := make(chan error, 2)
	s.handle("/events", func(w *server.Response, _ *server.Request) error {
		stream, err := w.Events()
		if err == nil {
			err = errors.Join(stream.Subscribe(topics, "news"), stream.Wait())
		}
		ended <- err
		return err
	})
	return ended
}

func TestWrappedEventStreamGetsTopicsAndEndsAtAHalfCloseOrAStop(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		s.watch()
		topics, err := server.NewTopics(server.TopicsConfig{})
		s.Must(err)
		ended := s.handleSubscribers(topics)
		leaver, stayer := s.dial(httpHead("GET /events")), s.dial(httpHead("GET /events"))
		bodies := []io.Reader{leaver.head().Body, stayer.head().Body}
		for _, message := range []string{"short", strings.Repeat("long", 5000)} {
			s.Must(topics.Publish("news", []byte(message)))
			for _, body := range bodies {
				s.wantNext(body, "data: "+message+"\n\n")
			}
		}
		s.Must(leaver.CloseWrite())
		s.wantErr(rig.Receive(s, ended), context.Canceled)
		s.drain()
		s.wantErr(rig.Receive(s, ended), cluster.ErrDraining)
		_, err = io.ReadAll(bodies[1])
		s.Must(err)
		s.wantNoFailureLogged()
	})
}

func TestNestedMiddlewareAndMountsShareOneGoroutinePermit(t *testing.T) {
	httpEach(t, server.Config{MaxGoroutines: 1}, func(s *httpSite) {
		s.watch()
		s.watch()
		s.handle("/std", server.FromHTTP(http.HandlerFunc(stdEcho)))
		c := s.dial("")
		for range 3 {
			c.send(httpPost("/std", "deep")).want(200, "deep")
		}
	})
}

func TestWrappedSubscriberThatStopsReadingIsCutOff(t *testing.T) {
	httpVirtual(t, server.Config{}, func(s *httpSite) {
		seen := s.watch()
		topics, err := server.NewTopics(server.TopicsConfig{MaxBacklog: 100_000})
		s.Must(err)
		ended := s.handleSubscribers(topics)
		body := s.dial(httpHead("GET /events")).head().Body
		for range 200 {
			s.Must(topics.Publish("news", []byte(strings.Repeat("x", 10_000))))
			time.Sleep(10 * time.Millisecond)
		}
		s.wantErr(rig.Receive(s, ended), server.ErrSlowSubscriber)
		rig.Receive(s, seen)
		_, err = io.ReadAll(body)
		s.equal("looks whole", err == nil, false)
	})
}

func TestStopThatTimesOutEndsAWrappedHandlerAndItsMiddleware(t *testing.T) {
	httpVirtual(t, server.Config{DrainTimeout: time.Second}, func(s *httpSite) {
		seen := s.watch()
		_, ended := s.handleEndless()
		s.dial(httpHead("GET /endless")).head()
		s.drain()
		s.equal("the handler was told", rig.Receive(s, ended) != nil, true)
		rig.Receive(s, seen)
	})
}

func TestReplacedBodyIsReadToItsEndThroughFurtherMiddleware(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		s.use(wrapping(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			r.Body = io.NopCloser(io.MultiReader(r.Body, strings.NewReader(" and more"))) // as when it is decompressed
			next.ServeHTTP(w, r)
		}))
		s.watch()
		s.dial(httpPost("/echo", "some")).want(200, "some and more")
	})
}

func TestWrappedHandlerGetsTheFormThatMiddlewareHasParsed(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		s.use(wrapping(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			_ = r.PostFormValue("token") // as middleware against CSRF does
			next.ServeHTTP(w, r)
		}))
		s.handle("/form", echoForm)
		s.handle("/deeper", wrapping(func(w http.ResponseWriter, r *http.Request, next http.Handler) { next.ServeHTTP(w, r) })(echoForm))
		for _, path := range []string{"/form?q=1", "/deeper"} {
			c := s.dial(formPost(path, urlEncodedType, "token=t&name=ada"))
			c.want(200, `map["name":["ada"] "token":["t"]]`)
			c.send(formPost(path, multipartType, formPart(`name="name"`, "ada")+lastBoundary)).want(200, `map["name":["ada"]]`)
			c.send(formPost(path, multipartType, formPart(`name="f"; filename="a"`, "x")+lastBoundary)).want(400, "bad form: the field \"f\" cannot be a file\n")
		}
	})
}

func TestHandlersLengthIsNotSentForABodyThatMiddlewareEncodes(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		s.use(server.FromHTTPMiddleware(origin.GzipAll))
		s.handle("/sized", func(w *server.Response, _ *server.Request) error {
			w.Header().Set("Content-Length", "5") // as a proxy does
			_, err := w.WriteString("hello")
			return err
		})
		s.equal("body", s.do(s.client(), s.request("GET", "/sized", nil)).text, "hello")
	})
}

type doublingWriter struct{ http.ResponseWriter }

func (w doublingWriter) Write(p []byte) (int, error) {
	_, err := io.WriteString(w.ResponseWriter, strings.Repeat(string(p), 2))
	return len(p), err
}

func TestInnerMiddlewareAddsNoLengthToABodyThatAnOuterWriterChanges(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		s.use(wrapping(func(w http.ResponseWriter, r *http.Request, next http.Handler) { next.ServeHTTP(doublingWriter{w}, r) }))
		s.use(wrapping(func(w http.ResponseWriter, r *http.Request, next http.Handler) { next.ServeHTTP(w, r) }))
		s.handle("/long", func(w *server.Response, _ *server.Request) error { return w.Text(200, strings.Repeat("x", 5000)) })
		s.dial(httpHead("GET /long")).want(200, strings.Repeat("x", 10_000))
	})
}

func TestHijackEndsATimeoutThatIsOutsideMiddleware(t *testing.T) {
	httpVirtual(t, server.Config{}, func(s *httpSite) {
		s.use(server.Timeout(time.Second))
		s.watch()
		s.watch()
		s.wantTunnelToOutlastTimeouts()
	})
}
