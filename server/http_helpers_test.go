package server_test

import (
	"errors"
	"fmt"
	"net/http"
	"testing"

	"github.com/rota/rota/server"
)

func TestRequestDescribesItself(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		s.handle("/", func(w *server.Response, r *server.Request) error {
			cookie, err := r.Cookie("b")
			if _, missing := r.Cookie("c"); err != nil || !errors.Is(missing, http.ErrNoCookie) {
				return errors.New("the cookies are wrong")
			}
			return w.Text(200, fmt.Sprintln(r.Proto(), r.Method(), r.Host(), r.Path(), r.EscapedPath(), r.Query(), r.Header("x-y"),
				r.Headers()["X-Y"], cookie.Value, r.ContentLength(), r.Worker().ID(), r.LocalAddr(), r.RemoteAddr()))
		})
		c := s.dial(httpHead("PATCH /a%20b?q=1+2&q=%26&bad=%", "X-Y:  1 ", "x-y: 2", "Cookie: a=1", "Cookie: b=2", httpLength(1)) + "x")
		c.want(200, fmt.Sprintln("HTTP/1.1 PATCH test /a b /a%20b map[q:[1 2 &]] 1 [1 2] 2 1 0", c.RemoteAddr(), c.LocalAddr()))
	})
}

func TestJSONIsDecodedAndEncodedAndBadJSONNamesNoGoType(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		s.handle("/", func(w *server.Response, r *server.Request) error {
			var order struct {
				Count int `json:"count"`
			}
			if err := r.ReadJSON(&order); err != nil {
				return err
			}
			return w.JSON(http.StatusCreated, order)
		})
		c := s.dial(httpPost("/", `{"count": 2}`))
		s.equal("type", c.want(201, `{"count":2}`).Header.Get("Content-Type"), "application/json")
		c.send(httpPost("/", `{"count": "2"}`)).want(400, "bad JSON: unexpected string for field \"count\"\n")
		c.send(httpPost("/", `{`)).want(400, "bad JSON: unexpected end of JSON input at byte 1\n")
		s.wantNoFailureLogged()
	})
}

func TestRedirectEscapesItsLocationAndChecksItsStatus(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		s.handle("/good", func(w *server.Response, _ *server.Request) error { return w.Redirect(303, `/\é b?c=%20`) })
		s.handle("/bad", func(w *server.Response, _ *server.Request) error { return w.Redirect(200, "/") })
		c := s.dial(httpHead("GET /good") + httpHead("GET /bad"))
		s.equal("Location", c.want(303, "").Header.Get("Location"), "/%5C%C3%A9%20b?c=%20")
		s.equal("status", c.reply().StatusCode, 500)
	})
}

func TestStrictJSONRefusesUnknownFieldsAndASecondValue(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		s.handle("/", func(w *server.Response, r *server.Request) error {
			var order struct{ Count int }
			if err := r.ReadStrictJSON(&order); err != nil {
				return err
			}
			return w.JSON(200, order.Count)
		})
		c := s.dial(httpPost("/", `{"count": 2}`))
		c.want(200, "2")
		c.send(httpPost("/", `{"cuont": 2}`)).want(400, "bad JSON: unknown field \"cuont\"\n")
		c.send(httpPost("/", `{} {}`)).want(400, "bad JSON: invalid character '{' after top-level value at byte 4\n")
		c.send(httpPost("/", "")).want(400, "bad JSON: unexpected end of JSON input at byte 0\n")
	})
}
