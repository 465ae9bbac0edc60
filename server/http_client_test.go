package server_test

import (
	"errors"
	"io"
	"net/http"
	"net/http/cookiejar"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/rota/rota/server"
)

func TestNetHTTPClientKeepsOneConnection(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		s.handle("GET /who", func(w *server.Response, r *server.Request) error { return w.Text(200, r.RemoteAddr().String()) })
		client := s.client()
		first := s.do(client, s.request(http.MethodGet, "/who", nil)).text
		s.equal("length", s.do(client, s.request(http.MethodHead, "/hello", nil)).ContentLength, int64(5))
		s.equal("status", s.do(client, s.request(http.MethodGet, "/missing", nil)).StatusCode, 404)
		s.equal("Allow", s.do(client, s.request(http.MethodDelete, "/who", nil)).Header.Get("Allow"), "GET, HEAD")
		s.equal("echo", s.do(client, s.request(http.MethodPost, "/echo", strings.NewReader(httpPayload()))).text, httpPayload())
		s.equal("address", s.do(client, s.request(http.MethodGet, "/who", nil)).text, first)
	})
}

func TestNetHTTPClientStreamsBothWaysWithTrailers(t *testing.T) {
	httpEach(t, server.Config{MaxBodyBytes: 1}, func(s *httpSite) {
		s.handle("/", func(w *server.Response, r *server.Request) error {
			err := httpCopy(w, r)
			w.Trailer().Set("Seen", r.Trailers().Get("Sum"))
			return err
		})
		request := s.request(http.MethodPost, "/", io.MultiReader(strings.NewReader(httpPayload())))
		request.Trailer = http.Header{"Sum": {"42"}}
		reply := s.do(s.client(), request)
		s.equal("body", reply.text, httpPayload())
		s.equal("trailer", reply.Trailer.Get("Seen"), "42")
	})
}

func TestNetHTTPClientSendsItsBodyOnlyAfterContinue(t *testing.T) {
	httpEach(t, server.Config{MaxBodyBytes: 2}, func(s *httpSite) {
		wanted := s.request(http.MethodPost, "/echo", strings.NewReader("ab"))
		refused := s.request(http.MethodPost, "/echo", iotest.ErrReader(errors.New("the body was asked for")))
		refused.ContentLength = 3
		for request, status := range map[*http.Request]int{wanted: 200, refused: 413} {
			request.Header.Set("Expect", "100-continue")
			s.equal("status", s.do(s.client(), request).StatusCode, status)
		}
	})
}

func TestNetHTTPClientFollowsARedirectWithItsCookie(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		s.handle("POST /login", func(w *server.Response, r *server.Request) error {
			return errors.Join(w.SetCookie(&http.Cookie{Name: "user", Value: r.Query().Get("name")}), w.Redirect(303, "/me"))
		})
		s.handle("GET /me", func(w *server.Response, r *server.Request) error {
			cookie, err := r.Cookie("user")
			if err != nil {
				return err
			}
			return w.JSON(200, cookie.Value)
		})
		jar, err := cookiejar.New(nil)
		s.Must(err)
		client := s.client()
		client.Jar = jar
		s.equal("body", s.do(client, s.request(http.MethodPost, "/login?name=ada", nil)).text, `"ada"`)
	})
}

func TestNetHTTPClientReadsEachRefusal(t *testing.T) {
	httpEach(t, server.Config{MaxRequestLine: 100, MaxHeaderBytes: 200, MaxBodyBytes: 10}, func(s *httpSite) {
		s.handle("/broken", httpFail(errors.New("broken")))
		long := strings.Repeat("x", 300)
		bigHeader := s.request(http.MethodGet, "/hello", nil)
		bigHeader.Header.Set("X", long)
		for status, request := range map[int]*http.Request{
			413: s.request(http.MethodPost, "/echo", strings.NewReader(httpPayload())),
			414: s.request(http.MethodGet, "/"+long, nil),
			431: bigHeader,
			500: s.request(http.MethodGet, "/broken", nil),
		} {
			s.equal("status", s.do(s.client(), request).StatusCode, status)
		}
	})
}
