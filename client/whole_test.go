package client_test

import (
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rota/rota/client"
	"github.com/rota/rota/internal/loop/budget"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/scheduler"
)

func TestRequestArrivesAsWrittenAndItsConnectionIsKept(t *testing.T) {
	eachVersion(t, rig.Each, client.Config{}, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		user, password, _ := r.BasicAuth()
		w.Header().Set("Trailer", "Sum")
		w.Header()["Reply"] = []string{"a", "b"}
		w.WriteHeader(http.StatusEarlyHints)
		w.WriteHeader(http.StatusTeapot)
		fmt.Fprintln(w, r.Proto, r.Method, r.Host, r.RequestURI, r.Header["X"], r.ContentLength, string(body) == payload, user, password)
		w.Header().Set("Sum", "1")
	}, func(c *trial, t *scheduler.Task) {
		long := strings.Repeat("p", 300)
		for range 3 {
			r, err := c.Do(t, &client.Request{
				Method: "PUT", URL: " " + strings.Replace(c.url, "//", "//me:secret@", 1) + "/a b/" + long + "?q=é x#part", Body: []byte(payload),
				Header: http.Header{"x": {"1", " 2 "}, "Host": {"other"}, "Content-Length": {"1"}, "Connection": {"close"}},
			})
			c.equal("request", text(r, err), fmt.Sprintln(c.proto, "PUT other /a%20b/"+long+"?q=%C3%A9%20x [1 2]", len(payload), "true me secret"))
			c.equal("reply", fmt.Sprintln(r.Status, r.Proto, r.Header["Reply"], r.Trailer), fmt.Sprintln(418, c.proto, "[a b] map[Sum:[1]]"))
		}
		c.equal("HEAD", text(c.Do(t, &client.Request{Method: "HEAD", URL: c.url})), "")
		c.equal("connections", c.upstream.Accepted.Load(), 1)
	})
}

func sleepy(w http.ResponseWriter, r *http.Request) {
	d, _ := time.ParseDuration(r.URL.Path[1:])
	select {
	case <-time.After(d):
		fmt.Fprint(w, d)
	case <-r.Context().Done():
	}
}

func TestCallsAreAwaitedTogetherWithinTheBounds(t *testing.T) {
	eachVersion(t, virtual, client.Config{MaxConns: 2, MaxWaiting: 4}, sleepy, func(c *trial, t *scheduler.Task) {
		began := time.Now()
		replies, err := c.All(t, &client.Request{URL: c.url + "/3s"}, &client.Request{URL: c.url + "/1s"}, &client.Request{URL: c.url + "/2s"})
		c.Must(err)
		c.equal("replies", text(replies[0], nil)+text(replies[1], nil)+text(replies[2], nil), "3s1s2s")
		c.equal("time", time.Since(began).Round(time.Second), 3*time.Second)
		c.equal("connections", c.upstream.Accepted.Load(), map[string]int{"HTTP/1.1": 2, "HTTP/2.0": 1}[c.proto])

		began = time.Now()
		_, err = c.All(t, &client.Request{URL: c.url + "/30s"}, &client.Request{URL: "http://127.0.0.1:1/"}) // on the simulated network
		c.wantErr(err, client.ErrConnect)
		c.equal("time to the first failure", time.Since(began).Round(time.Second), "0s")
		_, err = c.All(t, slices.Repeat([]*client.Request{{URL: c.url + "/1s"}}, 600)...)
		c.wantErr(err, scheduler.ErrQueueFull)
	})
}

func TestCallEndsWithItsTaskOrItsTimeout(t *testing.T) {
	eachVersion(t, virtual, client.Config{Timeout: 10 * time.Second}, func(w http.ResponseWriter, r *http.Request) {
		for r.URL.Path == "/trickle" && r.Context().Err() == nil {
			fmt.Fprint(w, "x")
			w.(http.Flusher).Flush()
			time.Sleep(time.Second)
		}
		<-r.Context().Done()
	}, func(c *trial, t *scheduler.Task) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		c.wantErr(t.With(ctx, func() error { _, err := c.Get(t, c.url); return err }), context.DeadlineExceeded)
		for path, want := range map[string]string{"/silent?token=secret": "/silent: no reply within 10s", "/trickle": "/trickle: no whole reply within 10s"} {
			began := time.Now()
			_, err := c.Get(t, c.url+path)
			c.wantErr(err, context.DeadlineExceeded)
			c.equal("error", err, "GET "+c.url+want)
			c.equal("time", time.Since(began).Round(time.Second), 10*time.Second)
		}
		c.Must(t.Sleep(2 * time.Second))
	})
}

func gzipped(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Encoding", r.Header.Get("Accept-Encoding"))
	packer, _ := gzip.NewWriterLevel(w, gzip.BestSpeed)
	_, _ = io.WriteString(packer, payload)
	switch r.URL.Path {
	case "/bomb":
		_, _ = packer.Write(make([]byte, 2<<20))
	case "/cut":
		return
	}
	packer.Close()
}

func TestGzipIsUndoneWithinTheLimit(t *testing.T) {
	eachVersion(t, virtual, client.Config{MaxBodyBytes: 2 << 20}, gzipped, func(c *trial, t *scheduler.Task) {
		r, err := c.Get(t, c.url)
		c.equal("body", text(r, err), payload)
		c.equal("encoding", r.Header.Get("Content-Encoding"), "")
		r, err = c.Do(t, &client.Request{URL: c.url, Header: http.Header{"Accept-Encoding": {"gzip"}}})
		c.equal("what the caller asked for", text(r, err)[:2], "\x1f\x8b")
		_, err = c.Get(t, c.url+"/bomb")
		c.wantErr(err, client.ErrTooLarge)
		_, err = c.Get(t, c.url+"/cut")
		c.wantErr(err, client.ErrMalformed)
	})
}

func TestEndlessLargeAndCutRepliesFail(t *testing.T) {
	eachVersion(t, virtual, client.Config{MaxBodyBytes: 100_000, MaxHeaderBytes: 5000}, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/endless":
			for err := error(nil); err == nil; {
				_, err = io.WriteString(w, payload[:10_000])
			}
		case "/interim":
			for range 100 {
				w.WriteHeader(http.StatusProcessing)
			}
		case "/head":
			w.Header().Set("X", payload[:6000])
		case "/cut":
			fmt.Fprint(w, "half")
			w.(http.Flusher).Flush()
			panic(http.ErrAbortHandler)
		}
	}, func(c *trial, t *scheduler.Task) {
		for path, want := range map[string]error{"/endless": client.ErrTooLarge, "/head": client.ErrMalformed, "/cut": io.ErrUnexpectedEOF, "/interim": client.ErrMalformed, "/": nil} {
			_, err := c.Get(t, c.url+path)
			c.wantErr(err, want)
		}
	})
}

func TestOddRepliesOfRealServersAreAccepted(t *testing.T) {
	replies := map[string]string{
		"/old":    "HTTP/1.0 200 OK\n\nbody",
		"/padded": "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n004  \r\nbody\r\n0\r\n\r\n",
		"/extra":  "HTTP/1.1 200 keep\r\nContent-Length: 4\r\n\r\nbodyHTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nwrong",
	}
	rig.Real(t, func(r *rig.Rig) {
		c := scripted(r, client.Config{}, replies)
		c.run(func(t *scheduler.Task) {
			for _, path := range []string{"/extra", "/old", "/padded", "/extra", "/extra"} {
				c.equal(path, text(c.Get(t, c.url+path)), "body")
			}
		})
	})
}

func TestRedirectsAreFollowedOnRequestAndCredentialsStayAtHome(t *testing.T) {
	redirecting := func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		switch r.URL.Path {
		case "/302":
			http.Redirect(w, r, "/", http.StatusFound)
		case "/307":
			http.Redirect(w, r, "/", http.StatusTemporaryRedirect)
		case "/loop":
			http.Redirect(w, r, "/loop", http.StatusFound)
		case "/away":
			http.Redirect(w, r, r.URL.RawQuery, http.StatusTemporaryRedirect)
		default:
			fmt.Fprint(w, r.Method, " ", string(body), r.Header["X-Api-Key"], r.Header["Accept"])
		}
	}
	eachVersion(t, virtual, client.Config{MaxRedirects: 2}, redirecting, func(c *trial, t *scheduler.Task) {
		post := func(url string) string {
			return text(c.Do(t, &client.Request{Method: "POST", URL: url, Address: c.upstream.Address, Body: []byte("body"), Header: http.Header{"X-Api-Key": {"k"}, "Accept": {"a"}}}))
		}
		c.equal("302", post(c.url+"/302"), "GET [k] [a]")
		c.equal("307", post(c.url+"/307"), "POST body[k] [a]")
		c.equal("a loop", post(c.url+"/loop"), "GET "+c.url+"/loop: more than 2 redirects")
		c.equal("another origin", post(strings.Split(c.url, ":")[0]+"://127.0.0.1:1/away?"+c.url), "POST body[] [a]")
	})
	eachVersion(t, virtual, client.Config{}, redirecting, func(c *trial, t *scheduler.Task) {
		r, err := c.Get(t, c.url+"/302")
		c.Must(err)
		c.equal("by default", r.Status, 302)
	})
}

func TestJSONHelpers(t *testing.T) {
	eachVersion(t, virtual, client.Config{}, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			http.Error(w, "no such user", http.StatusNotFound)
			return
		}
		echo(w, r)
	}, func(c *trial, t *scheduler.Task) {
		var got map[string]int
		c.Must(c.PostJSON(t, c.url, map[string]int{"a": 1}, &got))
		c.equal("reply", got, "map[a:1]")
		err := c.GetJSON(t, c.url+"/7", &got)
		c.equal("error", err, "GET "+c.url+`/7: the upstream answered 404 Not Found: "no such user\n"`)
		refusal, _ := errors.AsType[*client.StatusError](err)
		c.equal("status", refusal.Status, 404)
		c.equal("body", string(refusal.Body), "no such user\n")
	})
}

func TestBadRequestIsNamedAndNeverSent(t *testing.T) {
	virtual(t, func(r *rig.Rig) {
		c := scripted(r, client.Config{}, nil)
		c.run(func(t *scheduler.Task) {
			for want, request := range map[string]client.Request{
				"must begin with http://":  {URL: "example.test/path"},
				"has no host":              {URL: "http:///path"},
				"the URL is malformed":     {URL: c.url + "/a\r\nX: b"},
				"malformed method":         {URL: c.url, Method: "GET /other"},
				"not a valid header name":  {URL: c.url, Header: http.Header{"A: b\r\nC": {"d"}}},
				"has a control character":  {URL: c.url, Header: http.Header{"A": {"b\r\nC: d"}}},
				"malformed host":           {URL: c.url, Header: http.Header{"Host": {"a b"}}},
				"CONNECT is not supported": {URL: c.url, Method: "CONNECT"},
			} {
				if got := text(c.Do(t, &request)); !strings.Contains(got, want) {
					c.Errorf("got %q, want %q", got, want)
				}
			}
		})
		c.equal("connections", c.upstream.Accepted.Load(), 0)
	})
}

func TestHeadThatHasPartlyArrivedCountsInTheBudget(t *testing.T) {
	virtual(t, func(r *rig.Rig) {
		c := scripted(r, client.Config{Timeout: 5 * time.Second}, map[string]string{"/": "HTTP/1.1 200 keep\r\nX: " + payload[:200_000]})
		c.run(func(t *scheduler.Task) {
			t.Loop().SetTimeout(time.Second, func() { c.equal("it is counted", budget.Used() >= 200_000, true) })
			_, err := c.Get(t, c.url+"/")
			c.wantErr(err, context.DeadlineExceeded)
		})
		c.equal("what is counted afterwards", budget.Used(), 0)
	})
}
