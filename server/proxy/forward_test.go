package proxy_test

import (
	"compress/gzip"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rota/rota/internal/testing/origin"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/server"
	"github.com/rota/rota/server/proxy"
)

func TestBodiesAndTrailersPassBothWays(t *testing.T) {
	eachVersion(t, rig.Each, proxy.Config{StripPrefix: "/api/"}, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.Header().Set("Trailer", "Seen")
		w.WriteHeader(http.StatusCreated)
		_, _ = w.Write(body)
		w.Header().Set("Seen", fmt.Sprint(r.Method, " ", r.Host, r.RequestURI, r.Trailer["Sum"]))
	}, func(g *gateway) {
		for _, body := range []string{"", "short", payload} {
			got := g.open(g.request("PUT", "/%61pi/a%2Fb?q=%zz", strings.NewReader(body)))
			g.equal("body", got.text(), strings.TrimSpace("201 "+body))
			g.equal("trailer", got.Trailer.Get("Seen"), "PUT front.test/a%2Fb?q=%zz[]")
		}
		request := g.request("POST", "/api", io.MultiReader(strings.NewReader(payload)))
		request.Trailer = http.Header{"Sum": {"7"}}
		got := g.open(request)
		g.equal("body", got.text(), "201 "+payload)
		g.equal("trailer", got.Trailer.Get("Seen"), "POST front.test/[7]")
		for path, want := range map[string]string{"/apiary": "404", "/api/%2e%2e/admin": "400", "/api/..;/admin": "400", "/api/a..b": "201"} {
			g.equal(path, g.get(path)[:3], want)
		}
	})
}

func TestRepliesWithoutABodyKeepTheirFields(t *testing.T) {
	eachVersion(t, virtual, proxy.Config{}, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Etag", `"1"`)
		w.Header()["Content-Type"] = nil
		http.ServeContent(w, r, "", time.Time{}, strings.NewReader(payload))
	}, func(g *gateway) {
		head := g.open(g.request("HEAD", "/", nil))
		g.equal("HEAD", fmt.Sprint(head.text(), head.ContentLength, head.Header["Content-Type"]), fmt.Sprint("200", len(payload), " []"))
		request := g.request("GET", "/", nil)
		request.Header.Set("If-None-Match", `"1"`)
		g.equal("a conditional GET", g.open(request).text(), "304")
	})
}

func showFields(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Connection", "X-Hop")
	w.Header().Set("X-Hop", "1")
	w.Header().Set("Keep-Alive", "timeout=60")
	w.Header().Set("X-Request-Id", "the upstream's")
	_ = r.Header.Write(w)
}

func TestHopFieldsAreDroppedAndForwardingOnesCannotBeForged(t *testing.T) {
	const head = "GET / HTTP/1.1\nHost: front.test\nConnection: X-Secret, X-Forwarded-For, upgrade\nX-Secret: 1\nKeep-Alive: 1\nUpgrade: h2c\nTE: gzip, trailers\n" +
		"Proxy-Authorization: a\nForwarded: for=a\nX-Real-IP: 1.1.1.1\nX_Forwarded_For: 1.1.1.1\nX-Forwarded-For: 1.1.1.1, 192.0.2.7\n" +
		"X-Forwarded-Proto: https\nX-Forwarded-Host: b\nX-Request-Id: id\nKept: yes"
	for trusted, want := range map[string]string{
		"192.0.2.1": "X-Forwarded-For: 127.0.0.1|X-Forwarded-Host: front.test|X-Forwarded-Proto: http",
		"127.0.0.1": "X-Forwarded-For: 192.0.2.7, 127.0.0.1|X-Forwarded-Host: b|X-Forwarded-Proto: https",
	} {
		rig.Real(t, func(r *rig.Rig) {
			g := start(r, server.Config{TrustedProxies: []string{trusted}}, proxy.Config{Upstreams: []string{origin.HTTP(r, nil, showFields).Address}}, server.AssignRequestID)
			got, _, _ := g.raw(head)
			g.equal("sent upstream", strings.ReplaceAll(got.text(), "\r\n", "|"), "200 Connection: TE|Kept: yes|Te: trailers|"+want+"|X-Request-Id: id")
			g.equal("sent back", fmt.Sprint(got.Header["X-Hop"], got.Header["Keep-Alive"], got.Header["X-Request-Id"]), "[] [] [id]")
		})
	}
}

func TestHooksRewriteTheRequestAndTheReply(t *testing.T) {
	eachVersion(t, virtual, proxy.Config{
		OnRequest: func(out *proxy.Request, in *server.Request) error {
			out.Host, out.Path, out.RawQuery = "inner.test", "/v2"+out.Path, "k=1"
			out.Header.Set("X-User", in.Query().Get("user"))
			return nil
		},
		OnResponse: func(w *server.Response, _ *server.Request) error {
			if w.Status() == http.StatusNotFound {
				return w.Text(200, "a page of its own")
			}
			w.Header().Del("Server")
			w.SetStatus(202)
			return nil
		},
	}, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Server", "secret")
		if r.URL.Path == "/v2/missing" {
			w.WriteHeader(http.StatusNotFound)
		}
		fmt.Fprint(w, r.Host, r.RequestURI, " ", r.Header.Get("X-User"))
	}, func(g *gateway) {
		got := g.open(g.request("GET", "/a?user=ann", nil))
		g.equal("reply", got.text()+got.Header.Get("Server"), "202 inner.test/v2/a?k=1 ann")
		g.equal("a replaced reply", g.get("/missing"), "200 a page of its own")
		g.equal("text that would start a field", g.get("/a?user=a%0d%0aX:b")[:3], "500")
	})
}

func TestResponseThatReplacesTheUpstreamsHasNoneOfItsFields(t *testing.T) {
	rig.Real(t, func(r *rig.Rig) {
		upstream := origin.HTTP(r, nil, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "text/html")
			w.Header().Set("Content-Encoding", "gzip")
			w.Header().Set("Set-Cookie", "upstream=1")
			w.WriteHeader(http.StatusNotFound)
		})
		mounted := server.FromHTTP(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>") }))
		fallback := proxy.To(origin.HTTP(r, nil, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "other") }).Address)
		hook := func(w *server.Response, in *server.Request) error {
			w.Header().Add("Set-Cookie", "hook=1")
			switch in.Path() {
			case "/short":
				return w.JSON(http.StatusOK, 1)
			case "/streamed":
				w.Header().Set("Content-Type", "text/html")
				return w.Flush()
			case "/mounted":
				return mounted(w, in)
			case "/proxied":
				return fallback(w, in)
			case "/error":
				return server.Error(http.StatusForbidden, "")
			default:
				return nil
			}
		}
		g := start(r, server.Config{}, proxy.Config{Upstreams: []string{upstream.Address}, OnResponse: hook}, func(next server.HandlerFunc) server.HandlerFunc {
			return func(w *server.Response, in *server.Request) error {
				w.Header().Add("Set-Cookie", "middleware=1")
				return next(w, in)
			}
		})
		for path, want := range map[string]string{
			"/short":    "[application/json] [] [middleware=1 hook=1]",
			"/streamed": "[text/html] [] [middleware=1 hook=1]",
			"/mounted":  "[text/html; charset=utf-8] [] [middleware=1 hook=1]",
			"/proxied":  "[text/plain; charset=utf-8] [] [middleware=1 hook=1]",
			"/error":    "[text/plain; charset=utf-8] [] [middleware=1 hook=1]",
			"/kept":     "[text/html] [gzip] [middleware=1 upstream=1 hook=1]",
		} {
			header := g.open(g.request("GET", path, nil)).Header
			g.equal(path, fmt.Sprint(header["Content-Type"], header["Content-Encoding"], header["Set-Cookie"]), want)
		}
	})
}

func TestFailuresAreLoggedAndACutReplyStaysCut(t *testing.T) {
	eachVersion(t, virtual, proxy.Config{Timeout: 10 * time.Second}, func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/half") {
			fmt.Fprint(w, "half")
			w.(http.Flusher).Flush()
			time.Sleep(time.Second)
		}
		if strings.HasSuffix(r.URL.Path, "/hang") {
			<-r.Context().Done()
		}
		panic(http.ErrAbortHandler)
	}, func(g *gateway) {
		g.equal("no reply", g.get("/"), "502 Bad Gateway")
		g.equal("a late reply", g.get("/hang"), "504 Gateway Timeout")
		g.AwaitLog("no reply within 10s")
		g.equal("a cut reply", g.get("/half"), "200 half(cut)")
		g.AwaitLog("cut short")
		g.equal("a stalled reply", g.get("/half/hang"), "200 half(cut)")
	})
}

func TestSlowClientHoldsTheUpstreamBackAndItsLeavingEndsIt(t *testing.T) {
	var produced, running atomic.Int64
	eachVersion(t, virtual, proxy.Config{Timeout: time.Second}, func(w http.ResponseWriter, _ *http.Request) {
		produced.Store(0)
		running.Add(1)
		defer running.Add(-1)
		for err := error(nil); err == nil; produced.Add(10_000) {
			_, err = io.WriteString(w, payload[:10_000])
		}
	}, func(g *gateway) {
		got := g.open(g.request("GET", "/", nil))
		time.Sleep(30 * time.Second)
		g.equal("it is held back", running.Load() == 1 && produced.Load() < 2<<20, true)
		got.Body.Close()
		g.Eventually("its handler has ended", func() bool { return running.Load() == 0 })
		g.equal("log", g.Logged(), "")
	})
}

func TestEventsPassAtOnceMayPauseAndEndCleanlyAtAStop(t *testing.T) {
	eachVersion(t, virtual, proxy.Config{Timeout: time.Second}, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		for _, event := range []string{"a", "b"} {
			time.Sleep(10 * time.Second * time.Duration(event[0]-'a'))
			fmt.Fprint(w, "data: ", event, "\n\n")
			w.(http.Flusher).Flush()
		}
		<-r.Context().Done()
	}, func(g *gateway) {
		began, got := time.Now(), g.open(g.request("GET", "/", nil))
		g.wantNext(got.Body, "data: a\n\n")
		g.equal("time to the first event", time.Since(began).Round(time.Second), "0s")
		g.wantNext(got.Body, "data: b\n\n")
		g.drain()
		g.equal("the rest", got.text(), "200")
	})
}

// watched is a body that notes whether it was read.
type watched struct {
	io.Reader
	read atomic.Bool
}

func (w *watched) Read(p []byte) (int, error) {
	w.read.Store(true)
	return w.Reader.Read(p)
}

func TestUpstreamDecidesOnAnExpectationAndMayRefuseInMidUpload(t *testing.T) {
	eachVersion(t, virtual, proxy.Config{}, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/refuse" {
			http.Error(w, "no", http.StatusForbidden)
			return
		}
		n, _ := io.Copy(io.Discard, r.Body)
		fmt.Fprint(w, n)
	}, func(g *gateway) {
		for path, want := range map[string]string{"/refuse": "403 no false", "/": fmt.Sprint("200 ", len(payload), " true")} {
			body := &watched{Reader: strings.NewReader(payload)}
			request := g.request("POST", path, body)
			request.ContentLength = int64(len(payload))
			request.Header.Set("Expect", "100-continue")
			g.equal(path, fmt.Sprint(g.open(request).text(), " ", body.read.Load()), want)
		}
		g.equal("without an expectation", g.open(g.request("POST", "/refuse", strings.NewReader(strings.Repeat(payload, 4)))).text(), "403 no")
	})
}

func TestUploadThatBreaksOffIsNotWholeUpstreamNorItsFault(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		began, read := make(chan bool, 1), make(chan error, 1)
		upstream := origin.Script(r, func(_ net.Conn, request *http.Request) bool {
			began <- true
			_, err := io.ReadAll(request.Body)
			read <- err
			return false
		})
		g := start(r, server.Config{}, proxy.Config{Upstreams: []string{upstream.Address}})
		conn := g.Dial(g.addr)
		_, _ = io.WriteString(conn, "POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n")
		rig.Receive(r, began)
		g.Must(conn.CloseWrite())
		g.wantNext(conn, "HTTP/1.1 400")
		g.equal("the upstream saw it fail", rig.Receive(r, read) != nil, true)
		g.equal("log", g.Logged(), "")
	})
}

func TestBodyThatMiddlewareHasLengthenedIsNotWholeUpstreamInPart(t *testing.T) {
	rig.Real(t, func(r *rig.Rig) {
		began, read := make(chan bool, 1), make(chan error, 1)
		upstream := origin.Script(r, func(_ net.Conn, request *http.Request) bool {
			_, _ = io.CopyN(io.Discard, request.Body, request.ContentLength-1)
			began <- true
			_, err := io.ReadAll(request.Body)
			read <- err
			return false
		})
		rest, writeRest := io.Pipe()
		defer writeRest.Close()
		lengthen := server.FromHTTPMiddleware(func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				r.Body = io.NopCloser(io.MultiReader(r.Body, rest))
				next.ServeHTTP(w, r)
			})
		})
		g := start(r, server.Config{}, proxy.Config{Upstreams: []string{upstream.Address}}, lengthen)
		conn := g.Dial(g.addr)
		_, _ = io.WriteString(conn, "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 4\r\n\r\nhalf")
		rig.Receive(r, began)
		go func() { _, _ = io.WriteString(writeRest, "!") }()
		g.wantNext(conn, "HTTP/1.1 500")
		g.equal("the upstream saw it fail", rig.Receive(r, read) != nil, true)
	})
}

func TestBodyThatMiddlewareHasResizedIsNotTheUpstreamsFault(t *testing.T) {
	for body, logged := range map[string]string{"longer": "longer than its length of 4 bytes", "cut": "ended after 3 of its 4 bytes"} {
		virtual(t, func(r *rig.Rig) {
			read := func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }
			resize := server.FromHTTPMiddleware(func(next http.Handler) http.Handler {
				return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					r.Body = io.NopCloser(strings.NewReader(body))
					next.ServeHTTP(w, r)
				})
			})
			g := start(r, server.Config{}, proxy.Config{Upstreams: []string{origin.HTTP(r, nil, read).Address, origin.HTTP(r, nil, read).Address}}, resize)
			for range 10 { // five for each upstream
				g.equal(body, g.open(g.request("POST", "/", strings.NewReader("four"))).text(), "500 Internal Server Error")
			}
			g.AwaitLog(logged)
			g.equal("an upstream was ejected", strings.Contains(g.Logged(), "ejecting"), false)
		})
	}
}

func TestReplyIsEncodedOnceBehindMiddlewareThatEncodesIt(t *testing.T) {
	virtual(t, func(r *rig.Rig) {
		send := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "plain") })
		upstream := origin.HTTP(r, nil, func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Accept-Encoding") == "gzip" {
				origin.GzipAll(send).ServeHTTP(w, r)
			} else {
				send(w, r)
			}
		})
		g := start(r, server.Config{}, proxy.Config{Upstreams: []string{upstream.Address}}, server.FromHTTPMiddleware(origin.GzipAll))
		got, _, _ := g.raw("GET / HTTP/1.1\nHost: a\nAccept-Encoding: gzip")
		g.equal("encoding", got.Header["Content-Encoding"], "[gzip]")
		decoder, err := gzip.NewReader(got.Body)
		r.Must(err)
		body, err := io.ReadAll(decoder)
		r.Must(err)
		g.equal("body", string(body), "plain")
	})
}
