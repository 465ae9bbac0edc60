package server_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/server"
)

func TestMountedHandlerSeesTheFieldsAndValuesOfLoopMiddleware(t *testing.T) {
	type user struct{}
	httpEach(t, server.Config{}, func(s *httpSite) {
		s.stdMount(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Del("Dropped")
			fmt.Fprint(w, w.Header()["Kept"], r.Context().Value(user{}))
		}, func(next server.HandlerFunc) server.HandlerFunc {
			return func(w *server.Response, r *server.Request) error {
				w.Header().Set("kept", "1")
				w.Header().Set("Dropped", "1")
				return r.Task().With(context.WithValue(r.Context(), user{}, "ada"), func() error { return next(w, r) })
			}
		})
		header := s.dial(stdGet).want(200, "[1]ada").Header
		s.equal("fields", fmt.Sprint(header["Kept"], header["Dropped"]), "[1] []")
	})
}

// stdWithin gives a handler a second, and answers for one that ran out of it.
func stdWithin(next server.HandlerFunc) server.HandlerFunc {
	return func(w *server.Response, r *server.Request) error {
		ctx, cancel := context.WithTimeout(r.Context(), time.Second)
		defer cancel()
		err := r.Task().With(ctx, func() error { return next(w, r) })
		if errors.Is(err, context.DeadlineExceeded) {
			return server.Error(http.StatusGatewayTimeout, "by middleware")
		}
		return err
	}
}

func TestLoopMiddlewareDeadlineEndsAMountedHandlersWaitsButNotItsReply(t *testing.T) {
	httpVirtual(t, server.Config{}, func(s *httpSite) {
		ended := make(chan error, 1)
		s.stdMount(func(w http.ResponseWriter, r *http.Request) {
			_, hasDeadline := r.Context().Deadline()
			switch r.URL.Path {
			case "/silent":
				<-r.Context().Done()
			case "/reply":
				<-r.Context().Done()
				http.Error(w, fmt.Sprint(hasDeadline, r.Context().Err()), http.StatusServiceUnavailable)
			case "/read":
				_, err := io.ReadAll(r.Body)
				fmt.Fprint(w, errors.Is(err, context.DeadlineExceeded))
			default:
				stdEndless(ended)(w, r)
			}
		}, stdWithin)
		c := s.dial(httpHead("GET /reply"))
		c.want(503, "true context deadline exceeded\n")
		c.send(httpHead("GET /silent")).want(504, "by middleware\n")
		c.send(httpHead("POST /read", httpLength(2))+"a").want(200, "true")
		c.send("b" + stdGet)
		s.wantErr(rig.Receive(s, ended), context.DeadlineExceeded)
		_, err := io.Copy(io.Discard, c.head().Body)
		s.wantErr(err, io.ErrUnexpectedEOF)
		s.wantNoFailureLogged()
	})
}

func TestMountedHandlerGetsTheBodyThatLoopMiddlewareBuffered(t *testing.T) {
	httpEach(t, server.Config{MaxBodyBytes: 5}, func(s *httpSite) {
		s.stdMount(stdDo(stdEcho, func(w http.ResponseWriter, r *http.Request) { stdSay(r.Trailer.Get("Sum"))(w, r) }),
			func(next server.HandlerFunc) server.HandlerFunc {
				return func(w *server.Response, r *server.Request) error {
					_, _ = r.ReadBody() // as a logger would, which lets a large body pass
					return next(w, r)
				}
			})
		c, chunked := s.dial(""), httpHead("POST /", httpChunked)
		for _, body := range []string{"abc", "over the limit"} {
			c.send(httpPost("/", body)).want(200, body)
			c.send(chunked+httpChunk(body)+"0\r\nSum: 1\r\n\r\n").want(200, body+"1")
		}
	})
}

func TestLoopMiddlewareLearnsAMountedHandlersPatternAndStatus(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		seen, inner := make(chan string, 1), http.NewServeMux()
		inner.HandleFunc("GET /items/{id}", stdStatus(201))
		inner.HandleFunc("/own/", func(_ http.ResponseWriter, r *http.Request) {
			server.SetPattern(r.WithContext(context.WithoutCancel(r.Context())), "/own/:name")
		})
		s.stdMount(inner.ServeHTTP, func(next server.HandlerFunc) server.HandlerFunc {
			return func(w *server.Response, r *server.Request) error {
				defer func() { seen <- fmt.Sprint(r.Pattern(), " ", w.Status()) }()
				return next(w, r)
			}
		})
		c := s.dial("")
		for path, want := range map[string]string{"/items/7": "GET /items/{id} 201", "/own/a": "/own/:name 200", "/missing": "/ 404"} {
			c.send(httpHead("GET " + path)).reply()
			s.equal("seen", rig.Receive(s, seen), want)
		}
	})
}
