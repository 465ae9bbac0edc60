package interop_test

import (
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/go-chi/chi/v5"
	"github.com/go-chi/chi/v5/middleware"

	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/semaphore"
	"github.com/rota/rota/server"
)

// usualChi has middleware that wraps the writer, and chooses the wrapper by the writer's interfaces.
func usualChi(t testing.TB) *chi.Mux {
	router := chi.NewRouter()
	logger := middleware.RequestLogger(&middleware.DefaultLogFormatter{Logger: log.New(t.Output(), "", 0), NoColor: true})
	router.Use(middleware.RequestID, logger, middleware.Recoverer, middleware.Compress(5), middleware.GetHead)
	return router
}

func TestChiRoutesThroughItsUsualMiddleware(t *testing.T) {
	onEach(t, allWires, func(v *visit) {
		router := usualChi(v)
		router.Get("/items/{id}", func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "text/plain")
			fmt.Fprint(w, chi.URLParam(r, "id"), " for ", middleware.GetReqID(r.Context()))
		})
		v.serve(router)

		compressed := v.get("/items/7", "X-Request-Id", "abc").expect(http.StatusOK, "7 for abc")
		equal(v, "gzip was used", compressed.Uncompressed, true)
		v.send(v.request(http.MethodHead, "/items/7", nil)).expect(http.StatusOK, "").expectField("Content-Type", "text/plain")
		v.send(v.request(http.MethodPut, "/items/7", nil)).expect(http.StatusMethodNotAllowed, "").expectField("Allow", "GET")
		v.get("/nothing").expect(http.StatusNotFound, "404 page not found\n")
	})
}

func TestChiWrappersStillFlush(t *testing.T) {
	onEach(t, allWires, func(v *visit) {
		router, left := usualChi(v), make(chan struct{})
		router.Get("/", func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "text/plain")
			fmt.Fprint(w, "first")
			w.(http.Flusher).Flush()
			<-r.Context().Done()
			close(left)
		})
		v.serve(router)

		stream := v.get("/")
		stream.expectNext("first")
		stream.Body.Close()
		rig.Receive(v, left)
	})
}

func TestChiMiddlewareAnswersFailures(t *testing.T) {
	onEach(t, allWires, func(v *visit) {
		router := usualChi(v)
		router.Get("/panic", func(http.ResponseWriter, *http.Request) { panic("on purpose") })
		router.With(middleware.Timeout(time.Millisecond)).Get("/slow", func(_ http.ResponseWriter, r *http.Request) {
			<-r.Context().Done()
		})
		router.With(middleware.RequestSize(10)).Post("/small", func(w http.ResponseWriter, r *http.Request) {
			_, err := io.ReadAll(r.Body)
			if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
				w.WriteHeader(http.StatusRequestEntityTooLarge)
			}
		})
		v.serve(router)

		v.get("/panic").expect(http.StatusInternalServerError, "")
		v.get("/slow").expect(http.StatusGatewayTimeout, "")
		v.send(v.request(http.MethodPost, "/small", strings.NewReader("more than ten bytes"))).expect(http.StatusRequestEntityTooLarge, "")
		v.send(v.request(http.MethodPost, "/small", strings.NewReader("few"))).expect(http.StatusOK, "")
	})
}

func TestGuardHTTPBoundsAChiRoute(t *testing.T) {
	onEach(t, allWires, func(v *visit) {
		sem, err := semaphore.New(semaphore.Config{Limit: 1, Queue: semaphore.NoQueue})
		must(v, err)
		router, release := usualChi(v), make(chan struct{})
		router.Get("/free", func(http.ResponseWriter, *http.Request) {})
		router.With(server.GuardHTTP(sem)).Get("/guarded", func(w http.ResponseWriter, r *http.Request) {
			w.WriteHeader(http.StatusOK)
			w.(http.Flusher).Flush()
			select {
			case <-release:
			case <-r.Context().Done():
			}
		})
		v.serve(router)

		holder := v.get("/guarded")
		refused := v.get("/guarded").expectField("Retry-After", "1")
		equal(v, "the status", refused.StatusCode, http.StatusTooManyRequests)
		v.get("/free").expect(http.StatusOK, "")
		close(release)
		holder.expect(http.StatusOK, "")
		v.get("/guarded").expect(http.StatusOK, "")
	})
}

func TestLoopMiddlewareReadsChisPattern(t *testing.T) {
	onEach(t, allWires, func(v *visit) {
		router := usualChi(v)
		router.Use(func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				next.ServeHTTP(w, r)
				server.SetPattern(r, chi.RouteContext(r.Context()).RoutePattern())
			})
		})
		router.Route("/api/users/{user}", func(user chi.Router) {
			user.Get("/posts/{post}", func(http.ResponseWriter, *http.Request) {})
		})
		mux, seen := server.NewMux(), make(chan string, 1)
		mux.Use(func(next server.HandlerFunc) server.HandlerFunc {
			return func(w *server.Response, r *server.Request) error {
				defer func() { seen <- fmt.Sprint(w.Status(), " ", r.Pattern()) }()
				return next(w, r)
			}
		})
		mux.Mount("/api/", router)
		v.serveOnLoop(mux)

		v.get("/api/users/1/posts/2").expect(http.StatusOK, "")
		equal(v, "what middleware saw", rig.Receive(v, seen), "200 /api/users/{user}/posts/{post}")
		v.get("/api/nothing").rest()
		equal(v, "what middleware saw", rig.Receive(v, seen), "404 /api/")
	})
}
