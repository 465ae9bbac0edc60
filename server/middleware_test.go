package server_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/rota/rota/semaphore"
	"github.com/rota/rota/server"
)

func renderAsJSON(r *server.Request, answer server.StatusError) (string, []byte) {
	return "application/json", fmt.Appendf(nil, `{"error":%q,"path":%q}`, answer.Message, r.Path())
}

func TestRenderErrorsShapesEveryErrorAndKeepsItsLogAndFields(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		s.onLoop(func() { s.mux.Use(server.RenderErrors(renderAsJSON)) })
		s.handle("/busy", httpFail(semaphore.ErrQueueFull))
		s.handle("/secret", httpFail(errors.New("hunter2")))
		s.handle("/panic", func(*server.Response, *server.Request) error { panic("bang") })
		s.handle("/unnamed", httpFail(server.Error(499, "")))
		c := s.dial(httpHead("GET /missing"))
		s.equal("type", c.want(404, `{"error":"Not Found","path":"/missing"}`).Header.Get("Content-Type"), "application/json")
		s.equal("Retry-After", c.send(httpHead("GET /busy")).want(429, `{"error":"too many requests: try again shortly","path":"/busy"}`).Header.Get("Retry-After"), "1")
		c.send(httpHead("GET /secret")).want(500, `{"error":"Internal Server Error","path":"/secret"}`)
		c.send(httpHead("GET /unnamed")).want(499, `{"error":"Error","path":"/unnamed"}`)
		c.send(httpHead("GET /panic")).want(500, `{"error":"Internal Server Error","path":"/panic"}`)
		s.AwaitLog("hunter2")
		s.AwaitLog("bang")
	})
}

func TestRendererSeesTheCauseAndOneThatPanicsLeavesPlainText(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		s.handle("/", server.RenderErrors(func(_ *server.Request, answer server.StatusError) (string, []byte) {
			panic(fmt.Sprint("cannot render ", answer.Err))
		})(httpFail(fmt.Errorf("order 7: %w", server.Error(http.StatusGone, "")))))
		s.dial(httpHead("GET /")).want(410, "Gone\n")
		s.AwaitLog("cannot render order 7: 410 Gone")
	})
}

func TestCauseOfAStatusErrorIsNeverSentAndIsLoggedFrom500(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		s.handle("/mine", httpFail(&server.StatusError{Status: 404, Err: errors.New("no rows")}))
		s.handle("/theirs", httpFail(&server.StatusError{Status: 502, Err: errors.New("the upstream hung up")}))
		c := s.dial(httpHead("GET /mine"))
		c.want(404, "Not Found\n")
		s.wantNoFailureLogged()
		c.send(httpHead("GET /theirs")).want(502, "Bad Gateway\n")
		s.AwaitLog("the upstream hung up")
	})
}

func TestUnavailableBrokerIsATemporaryRefusal(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		s.handle("/", httpFail(fmt.Errorf("%w: connection refused", server.ErrBrokerUnavailable)))
		reply := s.dial(httpHead("GET /")).want(503, "messaging is unavailable: try again shortly\n")
		s.equal("Retry-After", reply.Header.Get("Retry-After"), "1")
		s.wantNoFailureLogged()
	})
}

func TestMiddlewarePassesAValueToBothKindsOfHandlerForOneRequest(t *testing.T) {
	type userKey struct{}
	login := func(next server.HandlerFunc) server.HandlerFunc {
		return func(w *server.Response, r *server.Request) error {
			return next.ServeContext(context.WithValue(r.Context(), userKey{}, r.Header("User")), w, r)
		}
	}
	whoAmI := func(w *server.Response, r *server.Request) error {
		return w.Text(200, fmt.Sprint(r.Context().Value(userKey{})))
	}
	httpEach(t, server.Config{}, func(s *httpSite) {
		s.handle("/open", whoAmI)
		s.handle("/loop", login(whoAmI))
		s.handle("/std", login(server.FromHTTP(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprint(w, r.Context().Value(userKey{}))
		}))))
		c := s.dial(httpHead("GET /loop", "User: a") + httpHead("GET /open", "User: b") + httpHead("GET /std", "User: c"))
		for _, user := range strings.Fields("a <nil> c") {
			c.want(200, user)
		}
	})
}

func TestErrorKeepsWhatForbidsCachingAndDropsWhatAllowsIt(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		s.handle("/", func(w *server.Response, r *server.Request) error {
			w.Header().Set(r.Header("Name"), r.Header("Value"))
			return server.Error(http.StatusNotFound, "")
		})
		c := s.dial("")
		for _, row := range [][3]string{
			{"Cache-Control", "no-store", "no-store"},
			{"cache-control", "no-cache, No-Store, max-age=0, must-revalidate", "no-cache, No-Store, max-age=0, must-revalidate"},
			{"Cache-Control", "private, max-age=3600", "private"},
			{"Cache-Control", "public, max-age=31536000, immutable", ""},
			{"Expires", "0", "0"},
			{"Expires", "Thu, 01 Jan 1970 00:00:00 GMT", "Thu, 01 Jan 1970 00:00:00 GMT"},
			{"Expires", "Fri, 01 Jan 2100 00:00:00 GMT", ""},
		} {
			reply := c.send(httpHead("GET /", "Name: "+row[0], "Value: "+row[1])).want(404, "Not Found\n")
			s.equal(row[1], reply.Header.Get(row[0]), row[2])
		}
	})
}
